//! Admission control: `control` decides, `request` reads requests for it, and `shared_controller`
//! joins the two under one lock.

mod admit;
mod control;
#[cfg(feature = "http")]
pub(crate) mod layer;
mod metrics;
mod permit;
mod refused;
mod request;
mod shared_controller;
mod spell;

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use goodput::{Monitor, RequestHandle};

pub use admit::Admit;
use control::Tenant;
pub use permit::{Held, Permit};
pub use refused::Refused;
use shared_controller::SharedController;

use crate::ConfigError;

/// Keeps a server's goodput up under overload, by refusing the requests that it cannot serve in time.
///
/// It learns how many streams the server can carry within the limits of their classes, holds a short
/// queue, and refuses the rest. There is nothing to tune. No request is held back without
/// evidence that fewer open streams would help. It runs on the monitor's clock, and follows the
/// config in force.
///
/// Make one for each server, or for each pool behind a balancer. Clones share their state.
///
/// ```
/// use futures_util::{StreamExt, stream};
/// use goodput::{Monitor, Preset, Slo, TrackExt};
/// use goodput_tail::Admission;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let monitor = Monitor::new(Slo::preset(Preset::Chat).build()?)?;
///     let admission = Admission::new(&monitor);
///
///     // For each request.
///     let tracker = monitor.start();
///     let permit = admission.admit(tracker.handle()).await?;
///     let answer = permit.hold(stream::iter(["Hello", " world"]).track_items(tracker).without_end_marker());
///     assert_eq!(answer.collect::<String>().await, "Hello world");
///     Ok(())
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Admission {
    controller: Arc<SharedController>,
    /// Only the hash of a tenant's name is kept, since a peer may choose the name.
    hasher: RandomState,
    tenant: Tenant,
}

impl Admission {
    /// Admission for the requests of `monitor`, in which all classes are equal.
    pub fn new(monitor: &Monitor) -> Self {
        Self::with_order(monitor, Vec::new())
    }

    /// Gives the classes an order of priority, with the most important class first. Classes that
    /// are not named come last.
    ///
    /// Call it before the first request. The result starts with nothing learnt, and shares no state
    /// with earlier clones.
    ///
    /// A class gives way to the classes above it, but still gets about one admission in 17.
    ///
    /// # Errors
    ///
    /// If the monitor has no such class, or a class is named twice.
    pub fn priority(
        self,
        classes: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        let monitor = self.controller.monitor();
        let config = monitor.current_config();
        let mut order = Vec::new();
        for class in classes {
            let class = class.as_ref().to_owned();
            if config.class(&class).is_none() {
                return Err(ConfigError::unknown_class(&class, &config));
            }
            if order.contains(&class) {
                return Err(ConfigError::repeated_class(class));
            }
            order.push(class);
        }
        Ok(Self::with_order(monitor, order))
    }

    fn with_order(monitor: &Monitor, order: Vec<String>) -> Self {
        Self {
            controller: Arc::new(SharedController::new(monitor, order)),
            hasher: RandomState::new(),
            tenant: Tenant::default(),
        }
    }

    /// The same admission, for the requests of one tenant. Give it the value of a label, such as a
    /// customer's name.
    ///
    /// Under overload, tenants get equal shares of the open streams, so a flood from one of them is
    /// refused first. Requests with no tenant count as one more tenant. Nothing is kept of a tenant
    /// that has no request open.
    pub fn for_tenant(&self, name: impl AsRef<[u8]>) -> Self {
        Self {
            tenant: Tenant(self.hasher.hash_one(name.as_ref())),
            ..self.clone()
        }
    }

    /// Asks for a place on the server. Set the request's class first.
    ///
    /// The request joins the queue now, and its wait is the stage `queue`. If it is refused, its
    /// outcome is set to `rejected`, so its tracker only has to be dropped.
    pub fn admit(&self, request: &RequestHandle) -> Admit {
        self.ask(request, false)
    }

    /// Asks for a place for a client's further try of a request. Its user has already waited, so in
    /// an overload it gets only room that no first try wants.
    pub fn admit_retry(&self, request: &RequestHandle) -> Admit {
        self.ask(request, true)
    }

    fn ask(&self, request: &RequestHandle, is_retry: bool) -> Admit {
        let ticket = self.controller.arrive(request, self.tenant, is_retry);
        Admit::new(Arc::clone(&self.controller), request, Some(ticket))
    }

    /// The most streams that may be open now, or `None` if no limit has been learnt yet.
    #[must_use]
    pub fn limit(&self) -> Option<usize> {
        self.controller.limit()
    }

    /// The number of permits that are held now.
    #[must_use]
    pub fn open_streams(&self) -> usize {
        self.controller.open()
    }
}

impl fmt::Debug for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admission")
            .field("limit", &self.limit())
            .field("open_streams", &self.open_streams())
            .finish_non_exhaustive()
    }
}
