//! Small tools that know nothing of requests.

pub(crate) mod clock;
pub(crate) mod error;
pub(crate) mod keyword;
pub(crate) mod lock;
pub(crate) mod micros;
pub(crate) mod rank;
pub(crate) mod text;
pub(crate) mod users_code;
