//! Measures LLM calls from their HTTP traffic: [`MonitorLayer`] for a server or gateway,
//! [`track_response`] for a client. Both pass every byte on unchanged, and read it with
//! [`crate::wire`].

mod client;
mod future;
mod handle;
mod layer;
mod measure;
mod request;
mod response;
mod tap;
mod warnings;

pub use self::client::{ResponseStream, track_response};
pub use self::future::ResponseFuture;
pub use self::handle::HttpHandle;
pub use self::layer::{MonitorLayer, MonitorService};
pub use self::measure::Measure;
pub use self::request::RequestBody;
pub use self::response::ResponseBody;
