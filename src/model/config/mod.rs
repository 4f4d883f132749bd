//! What a monitor promises and how it names its metrics, from code or from a file.

mod de;
mod histograms;
mod slo_table;
mod table;
#[cfg(feature = "toml")]
mod toml;
mod values;
#[cfg(feature = "toml")]
mod write;

use std::sync::Arc;

use super::label::{MAX_LABELS, check_label_name};
use super::objective::TIME_TABLE;
use crate::support::error::{Error, Kind};
use crate::support::text;
use crate::{Class, Label, Objective, Record, Slo, Vocabulary};
use histograms::Histograms;

const MAX_CLASSES: usize = 256;
const MAX_MODELS: usize = 1024;
const MAX_COMBINATIONS: usize = 1_000_000;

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
/// let batch = monitor.in_class("batch")?;
/// assert_eq!(batch.start().handle().class(), "batch");
/// # Ok::<(), goodput::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    /// The default class, which has index 0.
    default: (Arc<str>, Class),
    others: Vec<(Arc<str>, Class)>,
    /// What [`Self::EMBEDDING_CLASS`] is if no class has that name. It comes after the others.
    implied: Class,
    naming: Naming,
    vocabulary: Vocabulary,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Naming {
    prefix: Option<String>,
    models: Label,
    /// In the order of their names.
    labels: Vec<(String, Label)>,
    max_combinations: Option<usize>,
    histograms: Histograms,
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
    /// The class of calls that generate nothing, such as embeddings and rerankings, where the
    /// service names no other.
    ///
    /// Unless the config defines it, it judges only `completion`, with the target of the default
    /// class. It is then not among [`classes`](Self::classes), and has no series until it is used.
    pub const EMBEDDING_CLASS: &str = "embedding";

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

    /// The class that judges a record, with its name.
    pub fn class_of(&self, record: &Record) -> (&str, &Class) {
        self.by_id(self.id_for(record))
    }

    /// The name of the class that a request gets if it names no class, or an unknown class.
    pub fn default_class(&self) -> &str {
        &self.default.0
    }

    /// What every metric's name starts with, before an `_`.
    pub fn prefix(&self) -> &str {
        self.naming.prefix.as_deref().unwrap_or("llm")
    }

    /// The service's own labels, in the order of their names.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &Label)> {
        let labels = self.naming.labels.iter();
        labels.map(|(name, label)| (name.as_str(), label))
    }

    /// Whether the histogram of this [name](crate::metric) is exported.
    pub fn has_histogram(&self, name: &str) -> bool {
        if let Some(keep) = &self.naming.histograms.keep {
            return keep.contains(name);
        }
        match TIME_TABLE.iter().find(|row| row.histogram == Some(name)) {
            Some(row) => !row.is_opt_in || self.uses(row.objective),
            None => histograms::all().any(|known| known == name),
        }
    }

    /// What statuses and finish words mean to this service.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    /// Refuses a `new` config that changes what names a running monitor's series.
    pub(crate) fn check_reload(&self, new: &Self) -> Result<(), Error> {
        let labels = |config: &Self| {
            let shape = |(name, label): (&str, &Label)| {
                (name.to_owned(), label.has_histograms(), label.has_windows())
            };
            config.labels().map(shape).collect::<Vec<_>>()
        };
        let changed = if self.prefix() != new.prefix() {
            "the prefix"
        } else if labels(self) != labels(new) {
            "the names of the labels, and which have `histograms` or `windows`,"
        } else if self.naming.histograms != new.naming.histograms {
            "`histograms`"
        } else {
            return Ok(());
        };
        Err(Kind::Unreloadable(changed).into())
    }

    fn uses(&self, objective: Objective) -> bool {
        self.classes().any(|(_, class)| class.uses(objective))
    }

    pub(crate) fn has_coarse_ladder(&self) -> bool {
        self.naming.histograms.is_coarse
    }

    pub(crate) fn max_combinations(&self) -> usize {
        self.naming.max_combinations.unwrap_or(2000)
    }

    /// Every class in the order of the ids.
    pub(crate) fn with_implied(&self) -> impl Iterator<Item = (&str, &Class)> {
        let is_defined = || self.defines(Self::EMBEDDING_CLASS);
        let implied = [(Self::EMBEDDING_CLASS, &self.implied)].into_iter();
        self.classes().chain(implied.filter(move |_| !is_defined()))
    }

    pub(crate) fn defines(&self, name: &str) -> bool {
        self.classes().any(|(known, _)| known == name)
    }

    pub(crate) fn id_of(&self, name: &str) -> Option<ClassId> {
        let mut classes = (0..=u16::MAX).zip(self.with_implied());
        classes.find_map(|(id, (known, _))| (known == name).then_some(ClassId(id)))
    }

    pub(crate) fn id_for(&self, record: &Record) -> ClassId {
        let named = record.class.as_deref().filter(|_| !record.unclassed);
        let implied = (!record.does_generate()).then_some(Self::EMBEDDING_CLASS);
        let mut names = named.into_iter().chain(implied);
        names.find_map(|name| self.id_of(name)).unwrap_or_default()
    }

    pub(crate) fn by_id(&self, id: ClassId) -> (&str, &Class) {
        let class = self.with_implied().nth(id.index());
        class.unwrap_or((&self.default.0, &self.default.1))
    }

    /// The bound on the `model` label.
    pub(crate) fn models(&self) -> &Label {
        &self.naming.models
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let classes: Vec<_> = self.classes().map(|(name, _)| name).collect();
        text::check_names("class", &classes, MAX_CLASSES)?;
        self.classes().try_for_each(|(_, class)| class.check())?;
        let labels: Vec<_> = self.labels().map(|(name, _)| name).collect();
        labels.iter().copied().try_for_each(check_label_name)?;
        text::check_names("label", &labels, MAX_LABELS)?;
        self.labels().try_for_each(|(_, label)| label.check())?;
        let mut kept = self.naming.histograms.keep.iter().flatten();
        kept.try_for_each(|name| histograms::named(name).map(drop))?;
        check_combinations(self.max_combinations())?;
        check_models(&self.naming.models)?;
        self.vocabulary.check()?;
        check_prefix(self.prefix())
    }
}

fn check_models(models: &Label) -> Result<(), Error> {
    models.check_values("model", MAX_MODELS)
}

fn check_combinations(count: usize) -> Result<(), Error> {
    let (what, most) = ("label combination", MAX_COMBINATIONS);
    if count > most {
        return Err(Kind::TooMany { what, most }.into());
    }
    Ok(())
}

fn check_prefix(prefix: &str) -> Result<(), Error> {
    if text::is_identifier(prefix) {
        return Ok(());
    }
    let (what, name) = ("prefix", text::bounded(prefix).to_owned());
    Err(Kind::Identifier { what, name }.into())
}

impl From<Class> for Config {
    fn from(class: Class) -> Self {
        Self {
            implied: class.slo().without_limits().into(),
            default: ("default".into(), class),
            others: Vec::new(),
            naming: Naming::default(),
            vocabulary: Vocabulary::default(),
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
    vocabulary: Vocabulary,
}

impl ConfigBuilder {
    /// Adds a class, given as a [`Class`] or as its [`Slo`] alone.
    pub fn class(mut self, name: impl Into<String>, class: impl Into<Class>) -> Self {
        self.classes.push((name.into().into(), class.into()));
        self
    }

    /// Chooses the class that a request gets if it names no class. This is required when there are
    /// several classes.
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
        self.naming.models = self.naming.models.values(models);
        self
    }

    /// Sets how many unlisted models keep their own label. Those that are seen first get the
    /// places, and the rest are `other`.
    ///
    /// The default is 32, or none when [`models`](Self::models) are listed.
    pub fn max_models(mut self, count: usize) -> Self {
        self.naming.models = self.naming.models.max_values(count);
        self
    }

    /// Declares one of the service's own labels. A config can have up to eight.
    pub fn label(mut self, name: impl Into<String>, label: Label) -> Self {
        self.naming.labels.push((name.into(), label));
        self.naming.labels.sort_by(|a, b| a.0.cmp(&b.0));
        self
    }

    /// Sets how many combinations of class, model and label values get counters of their own. In
    /// any further combination, each of the service's own labels is `other`. The default is 2,000.
    pub fn max_combinations(mut self, count: usize) -> Self {
        self.naming.max_combinations = Some(count);
        self
    }

    /// Exports only these histograms, which makes the metrics page smaller. The names are those in
    /// [`metric`](crate::metric), with or without `_seconds`.
    pub fn keep_histograms(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.naming
            .histograms
            .keep_only(names.into_iter().map(Into::into));
        self
    }

    /// Gives the histograms a quarter as many buckets. Each limit is still an exact edge.
    pub fn coarse_ladder(mut self) -> Self {
        self.naming.histograms.is_coarse = true;
        self
    }

    /// Says what statuses and finish words mean to this service.
    pub fn vocabulary(mut self, vocabulary: Vocabulary) -> Self {
        self.vocabulary = vocabulary;
        self
    }

    /// Checks the configuration and makes it.
    ///
    /// # Errors
    ///
    /// If there is no class, the default class is missing or unknown, a name is empty, too long or
    /// given twice, a stage budget is zero, or Prometheus would not take the prefix or a label's name.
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
        let default = classes.remove(default);
        let config = Config {
            implied: default.1.slo().without_limits().into(),
            default,
            others: classes,
            naming: self.naming,
            vocabulary: self.vocabulary,
        };
        config.check()?;
        Ok(config)
    }
}
