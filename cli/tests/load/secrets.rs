//! No key leaves unasked, and no file holds a key or a prompt.

use crate::command::Folder;
use crate::mock::{Mock, Reply, TOKEN, answer, document, stream};

const ONE: &str = "--model m --concurrency 1 --requests 1";

#[test]
fn an_exported_key_is_not_sent_to_another_host_and_a_401_says_how_to_send_one() {
    for options in ["--model m", "--model m --api anthropic", ""] {
        let (folder, server) = (Folder::new(), Mock::start(|_| document("401 x", "no")));
        let mut command = folder.command(&format!("bench --url {} {options}", server.url));
        command.envs(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"].map(|name| (name, "planted")));
        let said = String::from_utf8(command.output().unwrap().stderr).unwrap();
        assert!(said.contains("--api-key-env"), "{said}");
        assert!(!server.seen()[0].head.contains("planted"));
    }
}

/// Repeats the request's secrets wherever a server can choose a text.
fn echo(number: usize) -> Reply {
    let finish = |word: &str| {
        let choices = format!(r#""choices":[{{"delta":{{}},"finish_reason":"{word}"}}]"#);
        let event = format!(r#"data: {{"model":"{word}",{choices}}}"#);
        Reply::Close(stream(&format!("{event}\n\n{TOKEN}data: [DONE]\n\n")))
    };
    match number {
        0 => answer(),
        1 => document(
            "400 x",
            r#"{"error":{"message":"too long: plantedprompt"}}"#,
        ),
        2 => document("302 x\r\nlocation: /?q=plantedprompt", ""),
        3 => finish("sk-planted-key"),
        4 => finish("plantedprompt"),
        5 => finish("error: plantedprompt"),
        6 => Reply::Close(stream(
            "data: {\"error\":\"plantedprompt\",\"error_type\":\"plantedparam\"}\n\n",
        )),
        // The trial requests before the sweep's second run.
        _ => document("400 x", "plantedprompt"),
    }
}

#[test]
fn no_file_holds_a_key_or_a_prompt_whatever_the_server_echoes() {
    for (out, format) in [("run.jsonl", "--markdown"), ("run.csv", "--json")] {
        let (folder, server) = (Folder::new(), Mock::start(echo));
        folder.write(
            "prompts",
            r#"{"prompt":"plantedprompt","system":"plantedsystem"}"#,
        );
        let mut command = folder.command(&format!(
            "bench --url {}/plantedpath/v1?key=plantedquery --api-key-env KEY --prompts prompts \
             --param api_key=plantedparam --param pin=20402040 --param model=null \
             --sweep concurrency=1,2 --requests 6 --out {out} --html page.html {format}",
            server.url
        ));
        let output = command.env("KEY", "sk-planted-key").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("too long: plantedprompt"));
        folder.write("prompts", output.stdout);

        let files: Vec<_> = folder.path().read_dir().unwrap().flatten().collect();
        assert_eq!(files.len(), 4);
        for file in files {
            let text = std::fs::read_to_string(file.path()).unwrap();
            assert!(!text.is_empty());
            assert!(
                !text.contains("planted") && !text.contains("20402040"),
                "{text}"
            );
        }
    }
}

#[test]
fn a_key_that_is_listed_as_the_model_is_refused() {
    let server = Mock::start(|_| document("200 OK", r#"{"data":[{"id":"sk-planted-key"}]}"#));
    let folder = Folder::new();
    let mut command = folder.command(&format!("bench --url {} --api-key-env KEY", server.url));
    let said = command
        .env("KEY", "sk-planted-key")
        .output()
        .unwrap()
        .stderr;
    let said = String::from_utf8(said).unwrap();
    assert!(
        said.contains("give --model") && !said.contains("planted"),
        "{said}"
    );
}

#[test]
fn a_report_does_not_quote_a_prompt_from_a_file() {
    let folder = Folder::new();
    let rows = "ttft_ms,finish_reason\n5,stop\n6,sk-planted-key\n\"Is my \"\"planted\"\" rash serious?\",stop\n";
    folder.write("log.csv", rows);
    let report = folder.text("report log.csv --html page.html") + &folder.read("page.html");
    assert!(
        report.contains("line 4") && !report.contains("planted"),
        "{report}"
    );
}

#[test]
fn a_key_that_is_asked_for_is_sent() {
    let (folder, server) = (Folder::new(), Mock::start(|_| answer()));
    let run = format!(
        "bench --url {} {ONE} --api-key-env OPENAI_API_KEY",
        server.url
    );
    let output = folder.command(&run).env("OPENAI_API_KEY", "k").output();
    assert!(output.unwrap().status.success());
    assert!(
        server.seen()[1]
            .head
            .contains("authorization: Bearer k\r\n")
    );
}
