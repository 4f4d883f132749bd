//! No output destroys a file.

use crate::command::Folder;

const SIM: &str = "sim --rate 2 --duration 5s";
const LOG: &str = "{\"ttft_ms\":5}\n";

#[test]
fn a_file_that_is_not_an_earlier_run_is_refused() {
    for name in ["log.jsonl", "log.jsonl.meta.json"] {
        let folder = Folder::new();
        folder.write(name, LOG);
        for command in [SIM, "sim --listen 0"] {
            let said = folder.refusal(&format!("{command} --out log.jsonl"));
            assert!(said.contains("not from an earlier run"), "{said}");
        }
        assert_eq!(folder.read(name), LOG);
    }
}

#[test]
fn each_earlier_run_is_moved_aside_with_its_facts() {
    let folder = Folder::new();
    let run = |seed| {
        folder.text(&format!("{SIM} --seed {seed} --out run.jsonl"));
        ["", ".meta.json"].map(|ending| folder.read(&format!("run.jsonl{ending}")))
    };
    let runs = [run(1), run(2), run(3)];
    for (number, run) in [(1, &runs[0]), (2, &runs[1])] {
        let kept = ["", ".meta.json"].map(|end| folder.read(&format!("run.jsonl.{number}{end}")));
        assert_eq!(&kept, run);
    }
    assert_ne!(runs[1], runs[2]);
}

#[test]
fn a_page_replaces_only_a_page() {
    let folder = Folder::new();
    folder.write("b.log", LOG);
    for (name, text) in [
        ("a.log", LOG),
        ("idle.log", ""),
        ("own.html", "<html></html>"),
    ] {
        folder.write(name, text);
        let said = folder.refusal(&format!("report --html {name} b.log"));
        assert!(said.contains("would overwrite"), "{said}");
        assert_eq!(folder.read(name), text);
    }
    folder.text("report b.log --html page");
    folder.text("report a.log --html page");
    assert!(folder.read("page").contains("a.log"));

    folder.refusal(&format!("{SIM} --out run --html ./run"));
    assert!(folder.read("run").starts_with('{'));
}
