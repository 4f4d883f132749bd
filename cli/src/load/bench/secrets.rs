//! Which key is sent, and how secrets are kept out of what is shown.

use anyhow::ensure;
use reqwest::Url;

use crate::render::harmless;

/// The variables that providers' SDKs read, and the host for which each key was issued.
const ISSUERS: [(&str, &str); 2] = [
    ("OPENAI_API_KEY", "api.openai.com"),
    ("ANTHROPIC_API_KEY", "api.anthropic.com"),
];
/// How much of a server's message is shown.
const MESSAGE_CHARS: usize = 500;
/// A secret of this many bytes does not turn up in a message by chance.
const UNMISTAKABLE: usize = 8;

/// The key in the variable that the user `named`, or else the one that `url`'s own host issued.
pub fn key_for(url: &Url, named: Option<&str>) -> anyhow::Result<Option<String>> {
    let variable = named.or_else(|| issuers_variable(url));
    let key = variable.and_then(|name| std::env::var(name).ok());
    let key = key
        .map(|key| key.trim().to_owned())
        .filter(|key| !key.is_empty());
    // The name is not repeated, in case it is the key itself.
    ensure!(
        key.is_some() || named.is_none(),
        "the variable that --api-key-env names is not set (give its name, not the key)"
    );
    Ok(key)
}

fn issuers_variable(url: &Url) -> Option<&'static str> {
    let host = url.domain().filter(|_| url.scheme() == "https")?;
    // OpenAI has a subdomain for each region.
    let is_at = |issuer| host == issuer || host.ends_with(&format!(".{issuer}"));
    let issuer = ISSUERS.into_iter().find(|&(_, issuer)| is_at(issuer));
    issuer.map(|(variable, _)| variable)
}

/// What a request holds that a server may repeat. Deliberately not `Debug`.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        self.0.extend((!secret.is_empty()).then(|| secret.into()));
    }

    /// Adds a text that may be a secret or hold one, such as a header's value or a query.
    pub fn add_possible(&mut self, text: &str) {
        let parts = [text].into_iter().chain(text.split([' ', ';', '=', '&']));
        let long = parts.filter(|part| part.len() >= UNMISTAKABLE);
        self.0.extend(long.map(String::from));
    }

    pub fn hide_in(&self, text: &str) -> String {
        let secrets = self.0.iter();
        secrets.fold(text.to_owned(), |text, secret| hide(&text, secret))
    }

    /// A server's words, fit for one line of a terminal. They may still quote a prompt, so they
    /// belong in no file.
    pub fn quote(&self, message: &str) -> String {
        let message = self.hide_in(message);
        let mut line = message.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = line.char_indices().nth(MESSAGE_CHARS) {
            line.replace_range(end.., "…");
        }
        harmless(&line).into_owned()
    }
}

/// A short secret, such as the placeholder `x`, is hidden only where it stands as a word.
fn hide(text: &str, secret: &str) -> String {
    let (mut hidden, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let is_in_word = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= UNMISTAKABLE || !is_in_word {
            hidden.extend([&text[copied..start], "***"]);
            copied = end;
        }
    }
    hidden + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_unasked_only_to_its_issuer_over_https() {
        for (url, variable) in [
            ("https://api.openai.com/v1", Some("OPENAI_API_KEY")),
            ("https://EU.api.openai.com/v1", Some("OPENAI_API_KEY")),
            ("https://api.anthropic.com/v1", Some("ANTHROPIC_API_KEY")),
            ("http://api.openai.com/v1", None),
            ("https://api.openai.com.example/v1", None),
            ("https://api.openai.com@example.org/v1", None),
            ("https://myapi.openai.com/v1", None),
            ("https://127.0.0.1/api.openai.com", None),
        ] {
            assert_eq!(issuers_variable(&url.parse().unwrap()), variable, "{url}");
        }
    }

    #[test]
    fn hiding_a_short_key_leaves_the_message_readable() {
        assert_eq!(hide("max context: key x", "x"), "max context: key ***");
        assert_eq!(
            hide("Bearer%20sk-12345678.", "sk-12345678"),
            "Bearer%20***."
        );
    }
}
