use async_trait::async_trait;
use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Middleware, Next, Result};

use super::ClientLayer;
use super::reqwest::{finish, start};
use crate::RequestHandle;

#[async_trait]
impl Middleware for ClientLayer {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let waiting = start(self, &mut request, extensions.clone());
        if let Some(waiting) = &waiting {
            extensions.insert(waiting.handle.clone());
            extensions.insert(Attempts {
                request: RequestHandle::clone(&waiting.handle),
                has_begun: false,
            });
        }
        let result = next.run(request, extensions).await;
        finish(waiting, result, |error| Some(error))
    }
}

/// A middleware for `reqwest-middleware` that counts a call's retries in its record.
///
/// Add [`ClientLayer`] first, then the middleware that retries, and then `CountRetries`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CountRetries(());

impl CountRetries {
    /// Makes the middleware.
    pub fn new() -> Self {
        Self::default()
    }
}

#[derive(Clone)]
struct Attempts {
    request: RequestHandle,
    has_begun: bool,
}

#[async_trait]
impl Middleware for CountRetries {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        if let Some(attempts) = extensions.get_mut::<Attempts>() {
            if attempts.has_begun {
                attempts.request.add_retry();
            }
            attempts.has_begun = true;
        }
        next.run(request, extensions).await
    }
}
