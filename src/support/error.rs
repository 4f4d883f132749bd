use std::io;

/// Why something could not be set up or changed, a name could not be parsed, or a record could not be
/// submitted or flushed.
///
/// The message names the cause. Nothing on the request path returns an error.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Kind>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Kind {
    #[error("the `{0}` limit is zero (or under a microsecond), which no request can meet")]
    ZeroLimit(&'static str),
    #[error("the budget of stage {0:?} is zero")]
    ZeroBudget(String),
    #[error("the target {0} is not above 0 and below 1 (99% is 0.99)")]
    Target(f64),
    #[error("the window is shorter than a second")]
    ShortWindow,
    #[error("no limit is set: set one, such as `ttft`, or ask for `completion_only`")]
    NoLimit,
    #[error("`completion_only` contradicts the `{0}` limit: remove one of them")]
    LimitOnCompletionOnly(&'static str),
    #[error("no class is defined")]
    NoClass,
    #[error("there are several classes, so `default_class` must name one of them")]
    NoDefaultClass,
    #[error("`default_class` is {name:?}, which is not a class; {hint}")]
    UnknownDefaultClass { name: String, hint: String },
    #[error("the {what} {name:?} is defined twice")]
    Duplicate { what: &'static str, name: String },
    #[error("the tier name \"main\" is taken by the class's own limits")]
    MainTier,
    #[error("the {what} name {name:?} must be 1 to 128 bytes with no control character")]
    Name { what: &'static str, name: String },
    #[error("there may be at most {most} {what} names")]
    TooMany { what: &'static str, most: usize },
    #[error(
        "the {what} {name:?} must be ASCII letters, digits and `_`, and not start with a digit"
    )]
    Identifier { what: &'static str, name: String },
    #[error("the label name {0:?} is taken by goodput's own series or by Prometheus")]
    ReservedLabel(String),
    #[error("the growing limit `{objective}` {problem}")]
    Growing {
        objective: &'static str,
        problem: &'static str,
    },
    #[error("the reading pace is zero")]
    ZeroPace,
    #[error("{0:?} is not an HTTP status, which is a number from 100 to 999")]
    Status(String),
    #[error("the status {0} cannot mean `completed`: only the body shows that an answer came")]
    CompletedStatus(u16),
    #[error("{name:?} is not {what}; {hint}")]
    UnknownName {
        what: &'static str,
        name: String,
        hint: String,
    },
    #[cfg(feature = "toml")]
    #[error("line {line}: {message}")]
    Toml { line: usize, message: String },
    #[cfg(feature = "toml")]
    #[error("the configuration is {0} bytes, over the limit of 1 MiB")]
    ConfigSize(usize),
    #[cfg(feature = "prometheus")]
    #[error(
        "a `metrics` {0} recorder is already installed; keep it, and give it `Monitor::buckets`"
    )]
    RecorderInstalled(&'static str),
    #[error("{0} cannot change while the monitor runs; restart to change that")]
    Unreloadable(&'static str),
    #[error(
        "reloads have brought too many new names of classes, tiers or stages; restart to go on"
    )]
    TooManyReloadedNames,
    #[error("only `max_gap` can be \"none\"; to have no limit on `{0}`, leave its key out")]
    NoneLimit(&'static str),
    #[error("the record has completed, but has none of the times that its class {class:?} limits")]
    NoTime { class: String },
    #[cfg(feature = "prometheus")]
    #[error("the monitor was built `without_facade`; serve `Monitor::collect` instead")]
    NoFacade,
    #[error("could not {action}: {cause}")]
    Io { action: String, cause: io::Error },
}

impl Error {
    pub(crate) fn io(action: impl Into<String>, cause: io::Error) -> Self {
        let action = action.into();
        Kind::Io { action, cause }.into()
    }

    #[cfg(feature = "toml")]
    pub(crate) fn kind(&self) -> &Kind {
        &self.0
    }
}

impl From<Kind> for Error {
    fn from(kind: Kind) -> Self {
        Self(Box::new(kind))
    }
}
