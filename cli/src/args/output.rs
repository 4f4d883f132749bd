//! Where a result goes: the terminal, JSON or a page.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Serialize;

use crate::render::{Document, markdown, page, terminal};

/// `--json`, `--markdown` and `--html FILE`.
#[derive(Debug, clap::Args)]
pub struct OutputArgs {
    /// Print JSON in place of tables
    #[arg(long)]
    pub json: bool,

    /// Print Markdown in place of tables, for a pull request or a job summary
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,

    /// Also write one self-contained page with charts
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

impl OutputArgs {
    /// Finds out before long work that the page has nowhere to go.
    fn check(&self) -> anyhow::Result<()> {
        let Some(page) = &self.html else {
            return Ok(());
        };
        ensure!(!page.is_dir(), "--html {} is a folder", page.display());
        let folder = page
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        ensure!(
            folder.is_none_or(Path::is_dir),
            "--html {}: its folder does not exist",
            page.display()
        );
        // `--html *.jsonl` is an easy slip, and would replace the first log with the page.
        let holds_data = page.extension().is_some_and(|extension| {
            ["jsonl", "json", "csv", "tsv", "gz", "toml"]
                .iter()
                .any(|known| extension == *known)
        });
        ensure!(
            !(holds_data && page.exists()),
            "--html {} would overwrite a data file; give the page's own name, such as report.html",
            page.display()
        );
        Ok(())
    }

    /// As [`check`](Self::check), and refuses a page that would replace one of `inputs`.
    pub fn check_against<'a>(
        &self,
        inputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> anyhow::Result<()> {
        if let Some(page) = self.html.as_ref().and_then(|page| page.canonicalize().ok()) {
            for input in inputs {
                ensure!(
                    input.canonicalize().ok().as_ref() != Some(&page),
                    "--html would overwrite the input {}",
                    input.display()
                );
            }
        }
        self.check()
    }

    /// Prints the result and writes the page. If one fails, the other is still done.
    pub fn emit(&self, json: &impl Serialize, document: &Document) -> anyhow::Result<()> {
        let printed = self.print(json, document);
        if let Some(path) = &self.html {
            std::fs::write(path, page::render(document))
                .with_context(|| format!("cannot write {}", path.display()))?;
            eprintln!("Wrote {}", path.display());
        }
        printed
    }

    fn print(&self, json: &impl Serialize, document: &Document) -> anyhow::Result<()> {
        let text = if self.json {
            serde_json::to_string_pretty(json)? + "\n"
        } else if self.markdown {
            markdown::render(document)
        } else {
            terminal::render(document)
        };
        let mut stdout = BufWriter::new(std::io::stdout().lock());
        stdout.write_all(text.as_bytes())?;
        Ok(stdout.flush()?)
    }
}
