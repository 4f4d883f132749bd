//! From judged requests to figures, statistics, differences and a diagnosis. It opens no file.

mod clock;
pub mod compare;
mod diagnosis;
mod endings;
mod evidence;
mod facts;
mod figures;
pub mod gate;
mod incidents;
mod input_summary;
mod limits;
mod names;
mod packed;
mod queue;
mod row;
mod run;
mod selection;
mod slices;
mod stages;
pub mod stats;
mod stretches;
mod suggestion;
mod summary;
mod timing;
mod view;
mod warnings;
mod worst;

pub use clock::Moment;
pub use facts::Facts;
pub use figures::Figures;
pub use input_summary::{FileSummary, Format};
pub use queue::Queue;
pub use row::{Row, millis};
pub use run::{ClassRun, Origin, PHASE, Run, WARM_UP};
pub use selection::{Bound, Condition, MAX_BREAKDOWNS, Selection};
pub use summary::{ClassReport, Prices, Report};
