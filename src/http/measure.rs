use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use http::Method;
use http::request::Parts;

use super::Route;

type Name = Cow<'static, str>;

/// How to measure one request. It is returned by the closure that you give to
/// [`MonitorLayer::classify`](super::MonitorLayer::classify) or
/// [`ClientLayer::classify`](super::ClientLayer::classify).
///
/// The default measures it in the monitor's default class.
///
/// ```
/// use goodput::http::Measure;
///
/// let measure = Measure::class("chat")
///     .model_class("deep-thought", "reasoning")
///     .non_streamed_class("batch")
///     .label("tenant", "blue");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Measure {
    pub(super) skip: bool,
    pub(super) class: Option<Name>,
    pub(super) labels: Vec<(Name, Name)>,
    pub(super) rules: ClassRules,
}

/// The classes that a request moves to as more is learnt of it.
#[derive(Clone, Debug, Default)]
pub(super) struct ClassRules {
    pub(super) by_model: Option<Arc<BTreeMap<Name, Name>>>,
    pub(super) non_streamed: Option<Name>,
    pub(super) embedding: Option<Name>,
}

impl Measure {
    /// Leaves the request alone, as for a health check.
    pub fn skip() -> Self {
        Self {
            skip: true,
            ..Self::default()
        }
    }

    /// Measures a POST to a [known route](Route) in the default class, and skips every other
    /// request, such as a health check. That is what a layer does without `classify`.
    pub fn by_route(request: &Parts) -> Self {
        Self {
            skip: request.method != Method::POST || Route::of(request.uri.path()) == Route::Other,
            ..Self::default()
        }
    }

    /// Measures the request in this class.
    pub fn class(name: impl Into<Cow<'static, str>>) -> Self {
        Self {
            class: Some(name.into()),
            ..Self::default()
        }
    }

    /// Moves the request to this class if its body turns out to ask for no stream.
    pub fn non_streamed_class(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.rules.non_streamed = Some(name.into());
        self
    }

    /// Moves the request to `class` if its body or path asks for `model`. Call it once for each
    /// model. Clones share the table of models, so cloning is cheap.
    ///
    /// A call that asks for no stream goes to the [`non_streamed_class`](Self::non_streamed_class)
    /// instead, if one is set.
    pub fn model_class(
        mut self,
        model: impl Into<Cow<'static, str>>,
        class: impl Into<Cow<'static, str>>,
    ) -> Self {
        let by_model = self.rules.by_model.get_or_insert_default();
        Arc::make_mut(by_model).insert(model.into(), class.into());
        self
    }

    /// Moves the request to this class if its [path](Route::Embedding) or its response shows
    /// it to be an embedding or a reranking.
    ///
    /// Without this, such a call is in [`Config::EMBEDDING_CLASS`](crate::Config::EMBEDDING_CLASS).
    pub fn embedding_class(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.rules.embedding = Some(name.into());
        self
    }

    /// Gives the request a value for one of the labels that the config declares. An empty value
    /// leaves the label unset.
    ///
    /// ```
    /// use goodput::http::Measure;
    /// use http::request::Parts;
    ///
    /// fn classify(request: &Parts) -> Measure {
    ///     let tenant = request.headers.get("x-tenant").and_then(|value| value.to_str().ok());
    ///     Measure::by_route(request).label("tenant", tenant.unwrap_or_default().to_owned())
    /// }
    /// ```
    pub fn label(
        mut self,
        name: impl Into<Cow<'static, str>>,
        value: impl Into<Cow<'static, str>>,
    ) -> Self {
        self.labels.push((name.into(), value.into()));
        self
    }
}
