//! A bounded set of names, such as those of models, each known by a small number.

use std::collections::HashMap;
use std::sync::Arc;

/// In order of first appearance, then `other` and `unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameId(u16);

impl NameId {
    const OTHER: Self = Self(u16::MAX - 1);
    pub const UNKNOWN: Self = Self(u16::MAX);
}

pub const UNKNOWN: &str = "unknown";

#[derive(Debug)]
pub struct Names {
    names: Vec<Arc<str>>,
    ids: HashMap<Arc<str>, NameId>,
    most: usize,
    /// How many names came with a request that was not served.
    unserved: usize,
}

impl Names {
    pub fn up_to(most: u16) -> Self {
        Self {
            names: Vec::new(),
            ids: HashMap::new(),
            most: most.into(),
            unserved: 0,
        }
    }

    /// Names past the limit are all `other`. Those that came with a request that was not served may
    /// be junk, so they take no room from those that were.
    pub fn id(&mut self, name: Option<&str>, was_served: bool) -> NameId {
        let name = match name {
            None | Some(UNKNOWN) => return NameId::UNKNOWN,
            Some("other") => return NameId::OTHER,
            Some(name) => name,
        };
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        if self.names.len() >= self.most + usize::from(was_served) * self.unserved {
            return NameId::OTHER;
        }
        self.unserved += usize::from(!was_served);
        let (name, id) = (Arc::from(name), NameId(self.names.len() as u16));
        self.names.push(Arc::clone(&name));
        self.ids.insert(name, id);
        id
    }

    pub fn name(&self, id: NameId) -> &str {
        match self.names.get(usize::from(id.0)) {
            Some(name) => name,
            None if id == NameId::OTHER => "other",
            None => UNKNOWN,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }
}
