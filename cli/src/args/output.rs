//! Where a result goes: the terminal, JSON or a page.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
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

/// The same for a report, which is printed whole only on request.
#[derive(Debug, clap::Args)]
pub struct ReportOutputArgs {
    /// Also print suggested limits, causes, outcomes and breakdowns; the page and JSON always have them
    #[arg(long)]
    full: bool,

    #[command(flatten)]
    pub to: OutputArgs,
}

impl ReportOutputArgs {
    pub fn emit(&self, json: &impl Serialize, document: &Document) -> anyhow::Result<()> {
        if self.full {
            return self.to.emit(json, document);
        }
        let hint = "--full adds the worst requests, breakdowns and more.";
        let printed = self.to.print(json, &document.first_screen(hint));
        self.to.write_page(document).and(printed)
    }
}

impl OutputArgs {
    /// Finds out before long work that the page has nowhere to go.
    pub fn check(&self) -> anyhow::Result<()> {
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
        // `--html *.log` is an easy slip, and would replace the first log with the page.
        let is_free = || is_page_or_unused(page).with_context(|| page.display().to_string());
        ensure!(
            !page.is_file() || is_free()?,
            "--html {} would overwrite a file that is not a page of goodput's; choose another \
             name, such as report.html",
            page.display()
        );
        Ok(())
    }

    /// Prints the result and writes the page. If one fails, the other is still done.
    pub fn emit(&self, json: &impl Serialize, document: &Document) -> anyhow::Result<()> {
        let printed = self.print(json, document);
        self.write_page(document).and(printed)
    }

    fn write_page(&self, document: &Document) -> anyhow::Result<()> {
        if let Some(path) = &self.html {
            // Again, since the run may have put its records there.
            self.check()?;
            std::fs::write(path, page::render(document))
                .with_context(|| format!("cannot write {}", path.display()))?;
            eprintln!("Wrote {}", path.display());
        }
        Ok(())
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

/// An empty file is unused, unless its name is that of a log that has had no request yet.
fn is_page_or_unused(path: &Path) -> io::Result<bool> {
    const ENDING_BYTES: u64 = 256;
    let (mut file, mut ending) = (File::open(path)?, Vec::new());
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(ENDING_BYTES)))?;
    file.take(ENDING_BYTES).read_to_end(&mut ending)?;
    let extension = path.extension().unwrap_or_default();
    let is_named_as_log = ["log", "jsonl", "json"]
        .iter()
        .any(|it| extension.eq_ignore_ascii_case(it));
    Ok(page::is_end_of_one(&ending) || (length == 0 && !is_named_as_log))
}
