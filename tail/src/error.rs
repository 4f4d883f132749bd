use crate::Deadline;

/// Why a [`Call`](crate::Call) ended badly. It is the stream's last item.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E> {
    /// An attempt failed and no other could take its place. Of several errors, this is the last.
    #[error(transparent)]
    Upstream(E),
    /// A hard deadline passed. The request is recorded as `timed_out`.
    #[error("the {0} deadline passed")]
    TimedOut(Deadline),
    /// The breaker is open and the call has no fallback. The request is recorded as `rejected`.
    #[error("the circuit breaker is open and there is no fallback")]
    BreakerOpen,
}

type BoxError = Box<dyn std::error::Error + Send + Sync>;

impl<E: Into<BoxError>> Error<E> {
    /// Boxes the error, for an `E` that does not itself implement [`std::error::Error`], such as a
    /// `String`, a boxed error or `anyhow::Error`.
    pub fn boxed(self) -> Box<dyn std::error::Error + Send + Sync> {
        type Own = Error<std::convert::Infallible>;
        match self {
            Self::Upstream(error) => error.into(),
            Self::TimedOut(deadline) => Box::new(Own::TimedOut(deadline)),
            Self::BreakerOpen => Box::new(Own::BreakerOpen),
        }
    }
}

/// A setting that was refused. Its message names the setting and the value.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct ConfigError(Refusal);

#[derive(Clone, Debug, thiserror::Error)]
enum Refusal {
    #[error("the {setting} must be above 0 and at most 1 (0.1 is 10%), not {value}")]
    Share { setting: &'static str, value: f64 },
    #[error("the monitor has no class {name:?}; it has {known:?}")]
    Class { name: String, known: Vec<String> },
    #[error("the class {0:?} is named twice in the order of priority")]
    Repeated(String),
}

impl ConfigError {
    pub(crate) fn repeated_class(name: String) -> Self {
        Self(Refusal::Repeated(name))
    }

    pub(crate) fn unknown_class(name: &str, config: &goodput::Config) -> Self {
        Self(Refusal::Class {
            name: name.to_owned(),
            known: config.classes().map(|(name, _)| name.to_owned()).collect(),
        })
    }
}

pub(crate) fn check_share(setting: &'static str, value: f64) -> Result<f64, ConfigError> {
    if value > 0.0 && value <= 1.0 {
        Ok(value)
    } else {
        Err(ConfigError(Refusal::Share { setting, value }))
    }
}
