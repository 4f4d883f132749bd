//! From judged requests to figures, statistics, differences and a diagnosis. It opens no file.

pub mod compare;
mod diagnosis;
mod facts;
mod figures;
pub mod gate;
mod input_summary;
mod row;
mod run;
mod slices;
pub mod stats;
mod suggestion;
mod summary;
mod view;
mod worst;

pub use facts::Facts;
pub use figures::Figures;
pub use input_summary::{FileSummary, Format};
pub use row::{Row, millis};
pub use run::{ClassRun, Origin, PHASE, Run, WARM_UP};
pub use summary::{ClassReport, Prices, Report};
