//! Measures LLM calls from their HTTP traffic: [`MonitorLayer`] for a server or gateway,
//! [`ClientLayer`] for a client, and [`track_response`] for a single response. All pass every byte
//! on unchanged, and read it with [`crate::wire`].

mod client;
mod compressed;
mod future;
mod handle;
mod intent;
mod keys;
mod layer;
mod measure;
mod request;
mod response;
mod route;
mod settings;
mod stream;
mod tap;
mod waiting;
mod warnings;

#[cfg(feature = "reqwest-middleware-0_5")]
pub use self::client::CountRetries;
pub use self::client::{ClientLayer, ClientRequestBody, ClientResponseBody, ClientService};
pub use self::future::ResponseFuture;
pub use self::handle::HttpHandle;
pub use self::keys::holds_a_key;
pub use self::layer::{MonitorLayer, MonitorService};
pub use self::measure::Measure;
pub use self::request::RequestBody;
pub use self::response::ResponseBody;
pub use self::route::Route;
pub use self::stream::{ResponseStream, track_response};
