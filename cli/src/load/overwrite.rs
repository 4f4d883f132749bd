//! Makes room for a run's records without destroying anything.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{bail, ensure};

use crate::analysis::{COMMAND, Facts};

const LOOK_EVERY: Duration = Duration::from_secs(60);

/// Opens `path` for a new run. An earlier run of ours is moved aside with its facts, and any other
/// file that holds something is refused.
pub fn open_for_new_run(path: &Path) -> anyhow::Result<File> {
    ensure!(
        path != Path::new("-") && !is_standard_output(path),
        "standard output is for the report; give a file, or a pipe of its own"
    );
    let is_in_use = path.is_file() && !lock(&File::open(path)?);
    ensure!(!is_in_use, "another goodput command is writing to it");

    let facts = Facts::path_beside(path);
    let is_ours = |facts: Facts| {
        facts
            .get(COMMAND)
            .is_some_and(|it| it.starts_with("goodput "))
    };
    if Facts::load_beside(path).is_ok_and(is_ours) {
        let aside = unused_name(path);
        if path.is_file() {
            fs::rename(path, &aside)?;
            eprintln!("Moved the earlier run to {}", aside.display());
            fs::rename(&facts, Facts::path_beside(&aside))?;
        }
    } else if let Some(foreign) = [path, &facts].into_iter().find(|it| holds_data(it)) {
        bail!(
            "{} exists, and is not from an earlier run of bench or sim; choose another name",
            foreign.display()
        );
    }
    // Appending, so that nothing is lost if another program has the empty file open as its log.
    let file = File::options().append(true).create(true).open(path)?;
    lock(&file);
    Ok(file)
}

/// Marks a log as being written for as long as the result runs. That ends when the file has been
/// rotated and deleted, or its space would never be freed.
pub fn mark_in_use(path: &Path) -> io::Result<impl Future<Output = ()> + use<>> {
    // Not for reading, which would make this process a reader of its own pipe.
    let file = File::options().append(true).open(path)?;
    lock(&file);
    Ok(async move {
        while has_name(&file) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    })
}

#[cfg(unix)]
fn has_name(file: &File) -> bool {
    use std::os::unix::fs::MetadataExt;
    file.metadata().is_ok_and(|found| found.nlink() > 0)
}

/// There is no lock to hold.
#[cfg(not(unix))]
fn has_name(_: &File) -> bool {
    false
}

/// False if another process holds the lock. A file system without locks holds none.
#[cfg(unix)]
fn lock(file: &File) -> bool {
    use rustix::fs::{FlockOperation, flock};
    flock(file, FlockOperation::NonBlockingLockExclusive) != Err(rustix::io::Errno::WOULDBLOCK)
}

/// On Windows a lock would keep readers out.
#[cfg(not(unix))]
fn lock(_: &File) -> bool {
    true
}

#[cfg(unix)]
fn is_standard_output(path: &Path) -> bool {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    // `/dev/null` and a terminal can take both.
    let identity = |path: &Path| {
        let found = path.metadata().ok()?;
        (!found.file_type().is_char_device()).then(|| (found.dev(), found.ino()))
    };
    identity(path).is_some_and(|it| Some(it) == identity(Path::new("/dev/stdout")))
}

#[cfg(not(unix))]
fn is_standard_output(_: &Path) -> bool {
    false
}

fn holds_data(path: &Path) -> bool {
    (path.metadata()).is_ok_and(|found| found.is_file() && found.len() > 0)
}

/// `run.jsonl.1`, and so on, which a pattern such as `*.jsonl` does not match.
fn unused_name(path: &Path) -> PathBuf {
    let numbered = (1..u64::MAX).map(|number| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{number}"));
        PathBuf::from(name)
    });
    let is_taken = |path: &Path| path.symlink_metadata().is_ok();
    let mut unused = numbered.filter(|it| !is_taken(it) && !is_taken(&Facts::path_beside(it)));
    unused.next().unwrap_or_default()
}
