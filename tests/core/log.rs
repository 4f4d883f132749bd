//! The record log, when its file or writer behaves and when it does not.

use std::fs;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, mpsc};

use goodput::log::RecordLog;
use goodput::{Monitor, Outcome, Record};
use serde_json::Value;

use crate::rig::{Rig, chat};

fn logging_to(log: Result<RecordLog, goodput::Error>) -> Rig {
    Rig::build(Monitor::builder(chat()).log(log.unwrap()))
}

/// For each line, whether it is a whole record.
fn whole_lines(text: &[u8]) -> Vec<bool> {
    let lines = std::str::from_utf8(text).unwrap().lines();
    lines
        .map(|line| serde_json::from_str::<Record>(line).is_ok())
        .collect()
}

/// The lines that are whole.
fn json_lines(text: &[u8]) -> Vec<Value> {
    let lines = text.split(|&byte| byte == b'\n');
    lines
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}

/// How many records the log says that it dropped.
fn told_dropped(text: &[u8]) -> u64 {
    let count = |line: &Value| line["log_note"]["dropped"]["records"].as_u64();
    json_lines(text).iter().filter_map(count).sum()
}

/// A disk with so many bytes free.
#[derive(Clone, Default)]
struct Disk(Arc<Mutex<(Vec<u8>, usize)>>);

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (written, free) = &mut *self.0.lock().unwrap();
        let taken = bytes.len().min(*free);
        written.extend(&bytes[..taken]);
        *free -= taken;
        if taken == 0 {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            Ok(taken)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes nothing until its sender is dropped.
struct Stuck(mpsc::Receiver<()>, Disk);

impl Write for Stuck {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.recv().unwrap_err();
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn each_run_appends_and_is_written_out_when_its_monitor_goes() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for _ in 0..2 {
        logging_to(RecordLog::open(file.path())).instant(300, 1);
    }
    assert_eq!(whole_lines(&fs::read(file.path()).unwrap()), [true; 602]);
}

#[test]
fn a_line_torn_by_a_crash_does_not_spoil_the_next_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), "{\"ttft_ms\":1}\n{\"v\":1,\"ttf").unwrap();
    logging_to(RecordLog::open(file.path())).instant(2, 0);
    assert_eq!(
        whole_lines(&fs::read(file.path()).unwrap()),
        [true, false, true, true]
    );
}

#[test]
fn a_record_gets_through_a_buffer_with_no_flush_asked_for() {
    let (reader, writer) = io::pipe().unwrap();
    let rig = logging_to(RecordLog::new(io::BufWriter::new(writer)));
    rig.instant(1, 0);
    let line = io::BufRead::lines(io::BufReader::new(reader))
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(line, serde_json::to_string(&rig.only()).unwrap());
}

#[test]
fn a_full_disk_drops_and_counts_and_the_log_recovers_with_it() {
    let disk = Disk::default();
    let rig = logging_to(RecordLog::new(disk.clone()));
    for (free, requests) in [(usize::MAX, 2), (40, 3), (0, 4), (usize::MAX, 2)] {
        disk.0.lock().unwrap().1 = free;
        rig.instant(requests, 0);
        rig.monitor.flush().unwrap();
    }
    assert_eq!(
        whole_lines(&disk.0.lock().unwrap().0),
        [true, true, false, false, true, true]
    );
    assert_eq!(told_dropped(&disk.0.lock().unwrap().0), 7);
    assert_eq!(rig.monitor.snapshot().log_dropped, 7);
    assert!(
        rig.monitor
            .snapshot()
            .to_string()
            .contains("the log dropped 7 records")
    );
}

#[test]
fn a_stuck_writer_holds_up_no_request_and_every_record_is_written_or_counted() {
    let (unstick, stuck) = mpsc::channel();
    let disk = Disk(Arc::new(Mutex::new((Vec::new(), usize::MAX))));
    let rig = logging_to(RecordLog::new(Stuck(stuck, disk.clone())));
    rig.instant(17_000, 0);
    let dropped = rig.monitor.snapshot().log_dropped as usize;
    assert!(dropped > 0);

    drop(unstick);
    // One flush gives up after five seconds, which a busy machine can need more than.
    assert!((0..20).any(|_| rig.monitor.flush().is_ok()));
    let text = &disk.0.lock().unwrap().0;
    let written = whole_lines(text).into_iter().filter(|&is_whole| is_whole);
    assert_eq!(written.count() + dropped, 17_000);
    assert_eq!(told_dropped(text), dropped as u64);
}

#[test]
fn a_file_that_cannot_be_opened_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let error = RecordLog::open(folder.path().join("missing/records.jsonl")).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("missing/records.jsonl: No such file"),
        "{error}"
    );
}

#[test]
fn an_open_miss_is_noted_at_once_and_still_has_one_record() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let monitor = Monitor::builder(chat()).replica("gpu-1");
    let rig = Rig::build(monitor.log(RecordLog::open(file.path()).unwrap()));
    let log = || {
        rig.monitor.upkeep();
        rig.monitor.flush().unwrap();
        json_lines(&fs::read(file.path()).unwrap())
    };
    let tracker = rig.monitor.start();
    tracker.handle().set_id("slow").set_attribute("build", "a1");
    rig.wait(1000);
    assert_eq!(log().len(), 0);
    rig.wait(1);
    assert_eq!(log().len(), 1);
    rig.wait(9999);
    assert_eq!(log().len(), 1);
    rig.wait(1);
    assert_eq!(log().len(), 2);
    tracker.finish(Outcome::TimedOut);

    let [note, repeated, record] = log().try_into().unwrap();
    assert_eq!(
        repeated["log_note"]["open_miss"]["so_far"]["e2e_ms"],
        11_001.0
    );
    let open = &note["log_note"]["open_miss"];
    assert!(open["key"].is_u64() && open["key"] == record["log_note"]["settles"]);
    assert_eq!(open["so_far"]["e2e_ms"], 1001.0);
    for request in [&open["so_far"], &record] {
        assert_eq!(request["replica"], "gpu-1");
        assert_eq!(
            [&request["id"], &request["attributes"]["build"]],
            ["slow", "a1"]
        );
    }
    let note = note.to_string();
    assert!(!note.contains("verdict") && !note.contains("outcome"));
    assert_eq!(record["verdict"], "miss");
}

#[test]
fn open_misses_are_noted_again_when_a_stall_begins() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rig = logging_to(RecordLog::open(file.path()));
    let _hung = [(); 2].map(|()| rig.monitor.start());
    for _ in 0..36 {
        rig.wait(250);
        rig.monitor.upkeep();
    }
    rig.monitor.flush().unwrap();
    let notes = json_lines(&fs::read(file.path()).unwrap());
    let age = |note: &Value| note["log_note"]["open_miss"]["so_far"]["e2e_ms"].as_f64();
    let ages = Vec::from_iter(notes.iter().filter_map(age));
    assert_eq!(ages, [1250.0, 1250.0, 5500.0, 5500.0]);
}
