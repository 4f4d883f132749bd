//! Measures every call of an HTTP client. One layer serves each kind of client in its own file.

#[cfg(feature = "async-openai-0_43")]
mod async_openai;
mod body;
mod error;
mod layer;
#[cfg(feature = "reqwest-0_13")]
mod reqwest;
#[cfg(feature = "reqwest-middleware-0_5")]
mod reqwest_middleware;

pub use self::body::{ClientRequestBody, ClientResponseBody};
pub use self::layer::{ClientLayer, ClientService};
#[cfg(feature = "reqwest-middleware-0_5")]
pub use self::reqwest_middleware::CountRetries;
