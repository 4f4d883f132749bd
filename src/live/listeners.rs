//! Who hears of a request, beside the metrics: the trace, the callbacks and the record log.
//!
//! All of these run the user's code, so no caller holds a lock.

use super::trace::trace;
use crate::Settled;
#[cfg(feature = "log")]
use crate::log::RecordLog;
use crate::model::snapshot::OpenRequest;
use crate::support::users_code::contained;

type Callback<T> = Box<dyn Fn(&T) + Send + Sync>;

#[derive(Default)]
pub(super) struct Listeners {
    pub(super) on_record: Vec<Callback<Settled>>,
    pub(super) on_miss: Vec<Callback<OpenRequest>>,
    #[cfg(feature = "log")]
    pub(super) log: Option<RecordLog>,
}

impl Listeners {
    pub(super) fn has_log(&self) -> bool {
        #[cfg(feature = "log")]
        return self.log.is_some();
        #[cfg(not(feature = "log"))]
        false
    }

    pub(super) fn tell_of_record(&self, settled: &Settled, span: &tracing::Span) {
        contained(|| trace(settled, span));
        for callback in &self.on_record {
            contained(|| callback(settled));
        }
        #[cfg(feature = "log")]
        self.log.iter().for_each(RecordLog::flush_if_orphaned);
    }

    pub(super) fn tell_of_miss(&self, miss: &OpenRequest) {
        for callback in &self.on_miss {
            contained(|| callback(miss));
        }
    }
}
