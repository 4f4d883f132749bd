//! What a monitor promises and how it names its metrics, from code or from a file.

mod de;
#[cfg(feature = "toml")]
mod toml;
mod values;

use std::sync::Arc;

use crate::support::error::{Error, Kind};
use crate::support::text;
use crate::{Class, Slo};

const MAX_CLASSES: usize = 256;
/// A model's label is found by a linear search, once a request.
const MAX_MODELS: usize = 1024;

/// The classes of a monitor, and the naming of its metrics.
///
/// It is built in code, read from TOML with `Config::from_toml`, or deserialised as a part of the
/// application's own configuration, in any self-describing format. A lone [`Slo`] or [`Class`]
/// converts to a configuration with one class, named `default`.
///
/// ```
/// use goodput::{Config, Monitor, Preset, Slo};
///
/// let config = Config::builder()
///     .class("chat", Slo::preset(Preset::Chat).build()?)
///     .class("batch", Slo::preset(Preset::Batch).build()?)
///     .default_class("chat")
///     .build()?;
/// let monitor = Monitor::new(config)?;
///
/// let tracker = monitor.start();
/// tracker.handle().set_class("batch");
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    /// The default class, which has index 0.
    default: (Arc<str>, Class),
    others: Vec<(Arc<str>, Class)>,
    naming: Naming,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Naming {
    prefix: Option<String>,
    models: Vec<String>,
    max_models: Option<usize>,
}

/// A class's place in its [`Config`]. The default class is the default id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClassId(pub(crate) u16);

impl ClassId {
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

impl Config {
    /// Starts a configuration with no classes.
    pub fn builder() -> ConfigBuilder {
        ConfigBuilder::default()
    }

    /// Every class with its name: the default one, then the others by name.
    pub fn classes(&self) -> impl Iterator<Item = (&str, &Class)> {
        let all = std::iter::once(&self.default).chain(&self.others);
        all.map(|(name, class)| (&**name, class))
    }

    /// The class of this name.
    pub fn class(&self, name: &str) -> Option<&Class> {
        Some(self.by_id(self.id_of(name)?).1)
    }

    /// The name of the class of a request that names none, or an unknown one.
    pub fn default_class(&self) -> &str {
        &self.default.0
    }

    /// What every metric's name starts with, before an `_`.
    pub fn prefix(&self) -> &str {
        self.naming.prefix.as_deref().unwrap_or("llm")
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = ClassId> + use<> {
        (0..=u16::MAX).map(ClassId).take(1 + self.others.len())
    }

    pub(crate) fn id_of(&self, name: &str) -> Option<ClassId> {
        let mut classes = self.ids().zip(self.classes());
        classes.find_map(|(id, (known, _))| (known == name).then_some(id))
    }

    #[inline]
    pub(crate) fn by_id(&self, id: ClassId) -> (&str, &Class) {
        let other = id.index().checked_sub(1).and_then(|i| self.others.get(i));
        let (name, class) = other.unwrap_or(&self.default);
        (name, class)
    }

    pub(crate) fn listed_models(&self) -> &[String] {
        &self.naming.models
    }

    /// How many names that are not listed keep a label of their own.
    pub(crate) fn max_models(&self) -> usize {
        let default = if self.naming.models.is_empty() { 32 } else { 0 };
        self.naming.max_models.unwrap_or(default)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let classes: Vec<_> = self.classes().map(|(name, _)| name).collect();
        text::check_names("class", &classes, MAX_CLASSES)?;
        self.classes().try_for_each(|(_, class)| class.check())?;
        check_models(&self.naming.models)?;
        check_max_models(self.max_models())?;
        check_prefix(self.prefix())
    }
}

fn check_models(models: &[String]) -> Result<(), Error> {
    let models: Vec<_> = models.iter().map(String::as_str).collect();
    text::check_names("model", &models, MAX_MODELS)
}

fn check_max_models(max_models: usize) -> Result<(), Error> {
    let (what, most) = ("model", MAX_MODELS);
    if max_models > most {
        return Err(Kind::TooMany { what, most }.into());
    }
    Ok(())
}

fn check_prefix(prefix: &str) -> Result<(), Error> {
    let starts_well = prefix.starts_with(|c: char| !c.is_ascii_digit());
    if starts_well
        && prefix
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        Ok(())
    } else {
        Err(Kind::Prefix(text::bounded(prefix).to_owned()).into())
    }
}

impl From<Class> for Config {
    fn from(class: Class) -> Self {
        Self {
            default: ("default".into(), class),
            others: Vec::new(),
            naming: Naming::default(),
        }
    }
}

impl From<Slo> for Config {
    fn from(slo: Slo) -> Self {
        Class::new(slo).into()
    }
}

/// Builds a [`Config`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ConfigBuilder {
    classes: Vec<(Arc<str>, Class)>,
    default_class: Option<String>,
    naming: Naming,
}

impl ConfigBuilder {
    /// Adds a class, given as a [`Class`] or as its [`Slo`] alone.
    pub fn class(mut self, name: impl Into<String>, class: impl Into<Class>) -> Self {
        self.classes.push((name.into().into(), class.into()));
        self
    }

    /// Names the class of a request that names none. Needed with several classes.
    pub fn default_class(mut self, name: impl Into<String>) -> Self {
        self.default_class = Some(name.into());
        self
    }

    /// Changes the `llm` that every metric's name starts with.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.naming.prefix = Some(prefix.into());
        self
    }

    /// Lists the models that keep their own `model` label, so that junk cannot crowd them out.
    pub fn models(mut self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.naming.models = models.into_iter().map(Into::into).collect();
        self
    }

    /// Sets how many unlisted models, the first seen, keep their own label; the rest are `other`.
    ///
    /// The default is 32, or none when [`models`](Self::models) are listed.
    pub fn max_models(mut self, count: usize) -> Self {
        self.naming.max_models = Some(count);
        self
    }

    /// Checks the configuration and makes it.
    ///
    /// # Errors
    ///
    /// If there is no class, the default class is missing or unknown, a name is empty, too long or
    /// given twice, a stage budget is zero, or the prefix could not start a metric's name.
    pub fn build(self) -> Result<Config, Error> {
        let mut classes = self.classes;
        classes.sort_by(|a, b| a.0.cmp(&b.0));
        let names: Vec<&str> = classes.iter().map(|(name, _)| &**name).collect();
        let default = match (self.default_class, names.len()) {
            (_, 0) => return Err(Kind::NoClass.into()),
            (None, 1) => 0,
            (None, _) => return Err(Kind::NoDefaultClass.into()),
            (Some(name), _) => match names.iter().position(|known| *known == name) {
                Some(index) => index,
                None => {
                    let hint = text::hint(&name, &names);
                    return Err(Kind::UnknownDefaultClass { name, hint }.into());
                }
            },
        };
        let config = Config {
            default: classes.remove(default),
            others: classes,
            naming: self.naming,
        };
        config.check()?;
        Ok(config)
    }
}
