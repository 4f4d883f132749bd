//! Each rule of the controller alone, where the right figure can be worked out on paper.
//! The module `overload` of the crate's tests shows how well the rules work together.

mod estimates;
mod evidence;
mod line;
mod paces;
mod queue;
mod server;
mod slots;
mod slowdown;
mod waiting;

use std::cell::Cell;
use std::rc::Rc;

use super::{Progress, Tenant, Terms, Watched};

/// A request whose progress the test sets.
#[derive(Clone, Debug, Default)]
struct Scripted {
    terms: Rc<Cell<Terms>>,
    progress: Rc<Cell<Progress>>,
    tenant: Tenant,
    is_retry: bool,
}

impl Scripted {
    fn new(terms: Terms) -> Self {
        Self {
            terms: Rc::new(Cell::new(terms)),
            ..Self::default()
        }
    }

    fn unstreamed(terms: Terms) -> Self {
        let request = Self::new(terms);
        request.progress.set(Progress {
            is_opaque: true,
            ..Progress::default()
        });
        request
    }

    /// Gives it a chunk, `age` after its arrival.
    fn chunk(&self, age: f64) {
        let before = self.progress.get();
        self.progress.set(Progress {
            chunks: before.chunks + 1,
            first: if before.chunks == 0 {
                age
            } else {
                before.first
            },
            last: age,
            is_opaque: false,
        });
    }
}

impl Watched for Scripted {
    fn terms(&self) -> Terms {
        self.terms.get()
    }

    fn progress(&self) -> Progress {
        self.progress.get()
    }

    fn tenant(&self) -> Tenant {
        self.tenant
    }

    fn is_retry(&self) -> bool {
        self.is_retry
    }

    fn final_chunk_size(&self) -> Option<f64> {
        None
    }

    fn final_whole(&self) -> Option<f64> {
        self.terms.get().whole
    }
}

fn first_within(limit: f64) -> Terms {
    Terms {
        first: Some(limit),
        ..Terms::default()
    }
}

fn whole_within(limit: f64) -> Terms {
    Terms {
        whole: Some(limit),
        ..Terms::default()
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not {expected}"
    );
}
