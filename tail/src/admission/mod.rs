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
///
/// # How it learns the limit
///
/// There is no limit on open streams until there is evidence that fewer would help. A request that
/// is slow by itself is as likely to be slow among few others as among many. So admission asks
/// whether requests in a larger crowd are slow far more often than chance explains, or whether old
/// and new streams have slowed down together.
///
/// Waits that only grow can also come from a delay that changes for every request, as from a
/// retrieval. A limit that rests on them is set only once a request is late. It is **in doubt**
/// until the requests that it lets in have shown that it helps.
///
/// It learns a limit each for the pace, the first token, the end and the server's own refusals, and
/// the lowest applies. A limit is lifted when nobody has reached it for a while, or when fewer
/// streams turn out to be no faster. A limit on late starts rests once it has held nobody back for
/// two first-token limits, until a request is seen to wait again. A cap that many requests have
/// waited for is kept for an hour, so that the next burst cannot fill the server's queue. Admission
/// never looks at attainment: a refusal is a miss, so refusals would then never stop.
///
/// A line is taken for a burst until it refuses many, or has lasted four first-token limits. Until
/// then its requests may wait for longer. A new limit on the pace gives way while streams are quick.
///
/// While a new limit is in doubt, a request that finds no room is held for up to 30 s instead of
/// being refused. At most 512 are held, or eight for each that was already waiting.
///
/// # Limits
///
/// - A class with no time limit gives admission nothing to aim for, and a server that has never
///   answered gives no evidence.
/// - Evidence costs a few late requests when an overload begins. Answers that are not streamed, and
///   classes that limit only `e2e`, give it only at their ends, so admission reacts and recovers
///   later.
/// - Chance can pass for evidence, and a healthy server then loses requests until the limit is
///   lifted. The benchmark `hard_cases` says how often. Where admission sees only the ends of
///   answers, a change of traffic can cause refusals for half a minute. After an overload of
///   prompts, requests that turn slow by themselves at once can prolong refusals by 20 s.
/// - A limit in doubt adds to a delay that drifts up, by up to 1.5 s on average over two minutes.
/// - A server that hangs while it is idle looks like one whose requests all start late, and gets
///   requests for 30 s.
/// - A pool with random routing queues at one replica while another is idle, so a limit on all of
///   them serves less than their capacity. Give each replica its own admission, or route by open
///   requests.
/// - An overload takes longer to show if the server's queue is not served in order, if some requests
///   skip it, or if many start late by themselves. A short one may be over by then, and if clients
///   give up within 3 s, a small server may never show it.
/// - Admission cannot foresee which requests would skip the server's queue, as for a cache or
///   another model, and refuses those too. Put it behind the cache, and give each model its own.
/// - Requests that were admitted before a limit was known keep their places, and fair shares cannot
///   help until they end. So a sudden flood of long answers, above all if they are not streamed, can
///   shut other tenants out for 10 to 40 s.
/// - Admission steers by the mean gap, and leaves room for `p99_gap` only once a request has broken
///   it. Where prompts alone break it for a tenth of the requests, that cost up to 13% of the
///   goodput.
/// - Admission cannot foresee that a burst will end. Bursts that `goodput sim` only just absorbs,
///   with 99% good, got up to 1.6% of all requests refused.
/// - A server that reads prompts of very different lengths side by side forms no line, since the
///   short ones pass the long. If only its first token suffers, admission needs a deep backlog to
///   see the overload, and needs it again every 120 first-token limits. From 1.3 to 4 times the
///   capacity, that cost about half of the goodput of two minutes, and in some runs nearly all.
/// - On a simulated server that stops every stream for about 100 ms at each prompt, at 70% of its
///   capacity, it refused 42 of 9,361 requests, where only 14 would have been late.
/// - A huge prompt still delays those admitted just after it. With 1% of prompts at 100,000 tokens,
///   as few as 79.4% of the other admitted requests were good.
/// - On a server with few slots, a burst is refused even well below the capacity. Beside a flood,
///   83% of a quiet tenant's requests were good with four slots and 92% with eight, at the cost of
///   7% of the goodput. With 16 slots and a flood that is not streamed, 91% were. Its share also
///   falls short of 95% where prompts or speculative decoding make times vary widely.
/// - Several instances in front of one server learn alone, and may get unequal shares of it.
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
    /// The second class gets one turn for every 16 of the first, and each later class one for
    /// every 256.
    ///
    /// # Errors
    ///
    /// If the monitor has no such class, or a class is named twice.
    pub fn priority(
        self,
        classes: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        let monitor = self.controller.monitor();
        let config = monitor.config();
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
    ///
    /// The tenant with the fewest open streams goes first in its class. Where prompts are what
    /// overloads the server, the time in its line counts instead. If over 2% of a lighter tenant's
    /// requests are refused, as where answers are long, the flood leaves a few slots free.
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

    /// The most streams that may be open now, or `None` while no limit is in force.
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
