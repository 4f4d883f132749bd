//! A bounded set of label values, so that requests cannot make series without end.

use std::sync::OnceLock;

/// One value of a [`Labels`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Label(u16);

impl Label {
    pub(crate) const UNKNOWN: Self = Self(0);
    const OTHER: Self = Self(1);

    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

/// Places are filled in order and never emptied, so that looking one up takes no lock.
pub(super) struct Labels(Box<[OnceLock<Box<str>>]>);

impl Labels {
    /// Holds `unknown`, `other` and the `listed` names, with room for `unlisted` more.
    pub(super) fn new<'a>(listed: impl Iterator<Item = &'a str>, unlisted: usize) -> Self {
        let mut names = vec!["unknown", "other"];
        for name in listed {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let filled = names
            .into_iter()
            .map(|name| OnceLock::from(Box::from(name)));
        Self(
            filled
                .chain(std::iter::repeat_with(OnceLock::new).take(unlisted))
                .collect(),
        )
    }

    /// The name's own label if it has one or there is room for one, and otherwise `other`.
    pub(super) fn get(&self, name: &str) -> Label {
        if name.is_empty() {
            return Label::UNKNOWN;
        }
        let mut places = (0..=u16::MAX).zip(&self.0);
        let own = places.find(|(_, place)| **place.get_or_init(|| name.into()) == *name);
        own.map_or(Label::OTHER, |(index, _)| Label(index))
    }

    pub(super) fn name(&self, label: Label) -> &str {
        self.0
            .get(label.index())
            .and_then(OnceLock::get)
            .map_or("other", |name| name)
    }
}
