//! `goodput completions`.

use std::process::Command;

fn script(shell: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_goodput"));
    let output = command.args(["completions", shell]).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_shell_gets_the_subcommands_and_their_options() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = script(shell);
        for word in ["dashboard", "baseline", "admin-listen"] {
            assert!(script.contains(word), "no {word} for {shell}");
        }
    }
}

#[test]
fn zsh_completes_a_file_argument_as_a_path() {
    let script = script("zsh");
    let positional = script.lines().find(|line| line.starts_with("':file -- "));
    assert!(positional.unwrap().contains(":_files"));
}

#[cfg(unix)]
#[test]
fn bash_completes_subcommands_options_values_and_paths() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("goodput.bash"), script("bash")).unwrap();
    std::fs::write(folder.path().join("old run.jsonl"), "").unwrap();
    let complete = |line: &str| {
        let program = r#"source ./goodput.bash
            COMP_WORDS=(goodput "$@") COMP_CWORD=$#
            _goodput goodput "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"
            printf '%s\n' "${COMPREPLY[@]}""#;
        let mut bash = Command::new("bash");
        bash.args(["-c", program, "bash"]).args(line.split(' '));
        let output = bash.current_dir(&folder).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    for (line, completed) in [
        ("ga", "gate\n"),
        ("gate --base", "--baseline\n"),
        ("gate --baseline ol", "old run.jsonl\n"),
        ("sim --arrivals g", "gamma\n"),
        ("sim --rate ol", "ol\n"),
    ] {
        assert_eq!(complete(line), completed, "{line}");
    }
}
