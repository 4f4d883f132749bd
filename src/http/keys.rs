//! The keys that a request carries, so that a server's echo of one is never recorded.

use std::fmt;

use http::request::Parts;

/// Each gateway has its own name for a key's header or parameter, but nearly all end in one of these.
const ENDINGS: [&str; 11] = [
    "assertion",
    "auth",
    "authorization",
    "cookie",
    "credential",
    "jwt",
    "key",
    "password",
    "secret",
    "signature",
    "token",
];
/// A shorter key, such as the placeholder `x`, could be a part of any name by chance.
const UNMISTAKABLE: usize = 8;

/// Whether a header or a query parameter with this name probably holds a key, as `x-api-key` does.
///
/// Make no label or attribute of one. The layers record no id or model that repeats its value.
pub fn holds_a_key(name: &str) -> bool {
    ENDINGS.iter().any(|ending| {
        let end = name.get(name.len().saturating_sub(ending.len())..);
        end.is_some_and(|end| end.eq_ignore_ascii_case(ending))
    })
}

pub(super) struct Keys(Vec<Box<str>>);

impl Keys {
    pub(super) fn of(request: &Parts) -> Self {
        let headers = request.headers.iter();
        let headers = headers.map(|(name, value)| (name.as_str(), value.as_bytes()));
        let query = request.uri.query().unwrap_or_default().split('&');
        let parameters = query.filter_map(|pair| pair.split_once('='));
        let keys = headers
            .chain(parameters.map(|(name, value)| (name, value.as_bytes())))
            .filter(|(name, _)| holds_a_key(name))
            // After a scheme, such as `Bearer`.
            .filter_map(|(_, value)| str::from_utf8(value).ok()?.split(' ').next_back());
        Self(keys.map(Box::from).collect())
    }

    pub(super) fn are_in(&self, text: &str) -> bool {
        let is_in = |key: &str| key == text || (key.len() >= UNMISTAKABLE && text.contains(key));
        self.0.iter().any(|key| is_in(key))
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys")
    }
}
