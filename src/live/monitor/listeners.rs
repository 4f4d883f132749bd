//! Who hears of a request, beside the metrics: the callbacks and the record log.

use super::shared::contained;
#[cfg(feature = "log")]
use crate::log::RecordLog;
use crate::model::snapshot::OpenRequest;
use crate::series::SetId;
use crate::{Error, Settled};

type Callback<T> = Box<dyn Fn(&T) + Send + Sync>;

#[derive(Default)]
pub(super) struct Listeners {
    pub(super) on_record: Vec<Callback<Settled>>,
    pub(super) on_miss: Vec<Callback<OpenRequest>>,
    pub(super) log: Option<RecordLog>,
}

impl Listeners {
    #[inline]
    pub(super) fn tell_of_record(&self, settled: &Settled) {
        for callback in &self.on_record {
            contained(|| callback(settled));
        }
        if let Some(log) = &self.log {
            log.flush_if_orphaned();
        }
    }

    pub(super) fn tell_of_misses(&self, misses: &[OpenRequest]) {
        for miss in misses {
            self.on_miss
                .iter()
                .for_each(|callback| contained(|| callback(miss)));
        }
    }

    /// The records that the log has dropped since this was last asked.
    pub(super) fn take_dropped(&self) -> Vec<(SetId, u64)> {
        self.log
            .as_ref()
            .map_or_else(Vec::new, RecordLog::take_dropped)
    }

    pub(super) fn wait_for_room(&self) {
        self.log.iter().for_each(RecordLog::wait_for_room);
    }

    pub(super) fn flush(&self) -> Result<(), Error> {
        self.log.as_ref().map_or(Ok(()), RecordLog::flush)
    }
}

/// Without the feature there can be no log.
#[cfg(not(feature = "log"))]
pub(super) enum RecordLog {}

#[cfg(not(feature = "log"))]
impl RecordLog {
    pub(super) fn send(&self, _: SetId, _: &Settled) {}

    pub(super) fn orphan(&self) {}

    fn flush_if_orphaned(&self) {}

    fn wait_for_room(&self) {}

    fn flush(&self) -> Result<(), Error> {
        match *self {}
    }

    fn take_dropped(&self) -> Vec<(SetId, u64)> {
        match *self {}
    }
}
