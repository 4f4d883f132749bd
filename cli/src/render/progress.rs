//! Progress on standard error. It shows only on a terminal, and is cleared when dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::harmless;

/// A bar for `length` steps. `set_message` adds a remark after it.
pub fn bar(length: u64, what: &str) -> ProgressBar {
    let template = "{prefix} [{bar:30}] {percent}%, {eta} left {msg}";
    dress(ProgressBar::new(length), template, what)
}

/// A spinner for work of unknown length.
pub fn spinner(what: &str) -> ProgressBar {
    let spinner = dress(
        ProgressBar::new_spinner(),
        "{spinner} {prefix} {elapsed} {msg}",
        what,
    );
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(120));
    }
    spinner
}

fn dress(bar: ProgressBar, template: &str, what: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style.progress_chars("=> "))
        .with_prefix(harmless(what).into_owned())
        .with_finish(ProgressFinish::AndClear)
}
