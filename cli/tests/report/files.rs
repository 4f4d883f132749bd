//! Files as people save them, and files that are broken.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{Folder, SLO, assert_has, class, counts, lines, report, traffic};

const CSV: &str = "id,started_at,outcome,ttft_ms,e2e_ms,output_tokens\n\
                   a,2026-01-05T09:30:00Z,completed,182.4,2182.4,101\n\
                   b,2026-01-05T09:30:01Z,completed,1182.5,21182.5,1001\n\
                   c,2026-01-05T09:30:02Z,timed_out,,9000,0\n";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn essentials(content: impl AsRef<[u8]>) -> Value {
    let report = report(content, SLO);
    let class = &report["classes"]["default"];
    json!([
        counts(class),
        class["ttft_ms"],
        class["tpot_ms"],
        class["goodput_rps"],
        report["input"]["bad_lines"]
    ])
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = essentials(CSV);
    assert_eq!(
        (&clean[0], &clean[2]["p50"], &clean[4]),
        (&json!([3, 1, 2, 0]), &json!(20.0), &json!(0))
    );
    let continental = CSV.replace(',', ";").replace('.', ",");
    let utf16 = format!("\u{feff}{}", CSV.replace(',', "\t"));
    let variants: [Vec<u8>; 13] = [
        format!("```csv\n{CSV}# the end\n```\n").into(),
        format!("{CSV}Total,,,1364.9,32364.9,1102\n").into(),
        format!("\u{feff}{}", CSV.replace('\n', "\r\n")).into(),
        CSV.replace('\n', "\r").into(),
        continental
            .replace("21182,5", "21.182,5")
            .replace("1001", "1.001")
            .into(),
        format!("sep=;\nLoad test; January\n;;;\n{continental}").into(),
        CSV.to_uppercase().into(),
        CSV.replace('\n', "\n\n,,,,,\n").into(),
        CSV.replace("ttft_ms", "TTFT (ms)")
            .replace(',', " , ")
            .into(),
        CSV.replace("1182.5,2", "\"1,182.5\",2")
            .replace(",,", ",N/A,")
            .into(),
        CSV.replace(
            "\nb,",
            "\nid,started_at,outcome,ttft_ms,e2e_ms,output_tokens\n\"b\nb\",",
        )
        .into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip(CSV),
    ];
    for variant in variants {
        assert_eq!(
            essentials(&variant),
            clean,
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

#[test]
fn json_lines_read_the_same_however_they_were_saved() {
    let log = traffic(20, |_, _| {});
    let (first, second) = log.split_at(log.find("{\"id\":\"r9\"").unwrap());
    let objects: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let variants: [Vec<u8>; 9] = [
        format!("```json\n// January\n{log}```\n").into(),
        json!(objects).to_string().into(),
        format!("{:#}", json!(objects)).into(),
        objects
            .iter()
            .map(|object| format!("{object:#}\n"))
            .collect::<String>()
            .into(),
        format!("\u{feff}\n{}", log.replace('\n', "\r\n\r\n")).into(),
        log.to_uppercase().into(),
        log.replace(":101", ":\"101\"")
            .replace(":1000,", ":1000.0,")
            .into(),
        log.replace(
            '{',
            r#"{"e2e_ms":NaN,"model":null,"extra":[{"ttft_ms":1}],"#,
        )
        .into(),
        [gzip(first), gzip(second)].concat(),
    ];
    for variant in variants {
        assert_eq!(
            essentials(&variant),
            essentials(&log),
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

#[test]
fn a_table_is_utf8_even_if_a_character_straddles_the_end_of_its_head() {
    const HEAD_BYTES: usize = 262_144;
    let mut table = "labels.région,model,ttft_ms,note\nnord,café,5,".to_owned();
    table += &"x".repeat(HEAD_BYTES - 1 - table.len());
    table += "é\nnord,café,5,\n";
    assert!(!table.is_char_boundary(HEAD_BYTES));
    let class = class(table, "--by région");
    assert_eq!(class["by_model"][0]["name"], "café");
    assert_eq!(class["by"]["région"][0]["name"], "nord");
    assert_eq!(class["requests"], 2);
}

#[test]
fn text_that_cannot_be_decoded_is_refused_with_the_way_to_save_it() {
    let utf16 = |units: &[u16]| -> Vec<u8> {
        let table = "model,ttft_ms\na,5\nb".encode_utf16();
        let marked = [0xfeff]
            .into_iter()
            .chain(table)
            .chain(units.iter().copied());
        marked.flat_map(u16::to_le_bytes).collect()
    };
    let cases: [(&[u8], &str); 7] = [
        (b"model,ttft_ms\na,5\ncaf\xe9,5\n", "line 3 is not UTF-8"),
        (b"labels.r\xe9gion,ttft_ms\na,5\n", "line 1 is not UTF-8"),
        (b"{\"model\":\"caf\xe9\",\"ttft_ms\":5}\n", "is not UTF-8"),
        (
            b"{\"ttfts\":[1],\n\"model_id\":\"\xe9\"}",
            "line 2 is not UTF-8",
        ),
        (&utf16(&[0xd800, 0x2c, 0x35]), "a broken character"),
        (&[utf16(&[]), vec![0x2c]].concat(), "a broken character"),
        (&utf16(&[])[2..], "is not UTF-8"),
    ];
    for (content, cause) in cases {
        let error = Folder::with("log", content).error("report log");
        assert_has(&error, cause);
        assert_has(&error, "save the file as UTF-8");
    }
}

#[test]
fn a_line_that_is_cut_inside_a_character_loses_only_itself() {
    for whole in [
        "ttft_ms,model\n5,\u{fffd}\n5,é",
        "{\"ttft_ms\":5,\"model\":\"\u{fffd}\"}\n{\"ttft_ms\":5,\"model\":\"é",
    ] {
        let report = report(&whole.as_bytes()[..whole.len() - 1], SLO);
        assert_eq!(report["classes"]["default"]["requests"], 1);
        assert_eq!(report["input"]["bad_lines"], 1);
    }
}

#[test]
fn standard_input_and_several_files_make_one_run() {
    let folder = Folder::with("a", CSV).and("b", gzip(&traffic(5, |_, _| {})));
    let mut command = folder.command(&format!("report a - --json {SLO}"));
    let output = command
        .stdin(std::fs::File::open(folder.path("b")).unwrap())
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(counts(&report["classes"]["default"]), [8, 6, 2, 0]);
    assert_has(folder.error("report a ./a"), "twice");
}

#[test]
fn a_bad_line_is_numbered_and_counted_and_loses_only_itself() {
    let good = r#"{"ttft_ms":100}"#;
    let json_lines = format!(
        "ms\":3}}\n{good}\n\n{{\"ttft_ms\":-1}}\n{good}\n{{\"outcome\":\"meh\"}}\n{good}\n{good}\n{{\"ttft_ms\":1"
    );
    let table = "title\r\nttft_ms,e2e_ms\r\n\r\nsoon,2\r\n1,2\r\n1,2,3\r\n1,2\r\n1,2\r\n1,2\r\n1";
    for (content, lines) in [(&*json_lines, &[1, 4, 6, 9][..]), (table, &[4, 6, 10])] {
        let folder = Folder::with("log", content);
        let report = folder.json("report log");
        let found: Vec<_> = report["input"]["problems"]
            .as_array()
            .unwrap()
            .iter()
            .map(|problem| problem["line"].as_u64().unwrap())
            .collect();
        assert_eq!(
            (&found[..], &report["input"]["bad_lines"]),
            (lines, &json!(lines.len()))
        );
        assert_eq!(report["classes"]["default"]["requests"], 4);
        assert_has(folder.run("report log").stdout, "log, line 4: ttft_ms is ");
    }
}

#[test]
fn a_long_file_keeps_its_order_and_its_line_numbers() {
    let log: String = (1..=20_000)
        .map(|line| match line {
            7777 | 19_999 => "oops\n".to_owned(),
            _ => format!("{{\"e2e_ms\":{line}}}\n"),
        })
        .collect();
    let report = report(log, "--slo e2e=10s");
    let (class, problems) = (&report["classes"]["default"], &report["input"]["problems"]);
    assert_eq!(counts(class), [19_998, 9999, 9999, 0]);
    assert_eq!([&problems[0]["line"], &problems[1]["line"]], [7777, 19_999]);
    assert_eq!(class["worst"][1]["source"], "log:19998");
}

#[test]
fn a_gzip_file_that_is_still_being_written_gives_what_it_has() {
    let whole = gzip(&traffic(5000, |_, _| {}));
    let report = report(&whole[..whole.len() / 2], SLO);
    assert!((2000..3000).contains(&counts(&report["classes"]["default"])[0]));
    assert_has(&report["warnings"], "cut short");
    assert_has(&report["input"]["incomplete_because"], "cut short");
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let long_line = format!(
        "{{\"ttft_ms\":1}}\n{{\"id\":\"{}\"}}\n",
        "x".repeat(1 << 20)
    );
    let long_row = format!("ttft_ms\n1\n{}\n", "1".repeat(2 << 20));
    for (content, cause) in [
        ("", "no records"),
        ("ttft,e2e\n1,2\n", "ttft_ms"),
        ("ttft_ms,TTFT_MS\n1,2\n", "twice"),
        (
            "ttft_ms;e2e_ms\n1.234;2.500\n",
            "line 2: ttft_ms is \"1.234\", which may have decimals or thousands",
        ),
        (
            "started_at,ttft_ms\n01/02/2026 10:00,5\n",
            "line 2: started_at is \"01/02/2026 10:00\", not a date that shows which part is the month",
        ),
        ("id,ttft_ms\na,1\n\"b,2\nc,3\n", "line 3: a quotation mark"),
        ("[{\"ttft_ms\":1},\n", "line 2: the JSON array breaks off"),
        (
            "{\n\"ttft_ms\":1\n{\n\"ttft_ms\":2\n}",
            "line 1: the JSON object that starts here is never closed",
        ),
        (
            "ttft_ms,e2e_ms\n1,2\nttft,e2e\n1,2\n",
            "line 3 is another header",
        ),
        ("{\"ttft_ms\":9000,\"ttft_ms\":1}", "given twice"),
        ("ttft_ms,e2e_ms\n0,0\n", "its times are all zero"),
        (
            "Timestamp,Request tokens,Response tokens\n1,2,3\n",
            "--trace",
        ),
        ("{\"v\":2,\"ttft_ms\":1}", "version 2"),
        (
            "{\"ttft_ms\":9,\"e2e_ms\":5,\"output_tokens\":2}",
            "first token comes after",
        ),
        ("{\"ttft_ms\":Infinity}", "not a time"),
        (
            "```json\n{\"ttfts\":[1],\"errors\":[\"Bad Request\"]}\n```",
            "the JSON begins on line 2",
        ),
        (
            "// January\n[\n{\"ttft_ms\":1}\n]",
            "the JSON begins on line 2",
        ),
        ("status,ttft_ms\n,-\n", "it has no outcome"),
        ("PK\u{3}\u{4}", "save it as CSV"),
        (&long_line, "line 2 is longer than the limit of 1 MiB"),
        (&long_row, "line 3 is longer than the limit of 1 MiB"),
    ] {
        let message = Folder::with("the.log", content).error("report the.log");
        assert_has(&message, "the.log");
        assert_has(&message, cause);
    }
}

#[test]
fn a_missing_outcome_is_said_to_be_assumed() {
    assert_has(
        &report("ttft_ms\n5\n", SLO)["warnings"],
        "no outcome, so taken as completed",
    );
    assert_eq!(
        counts(&class(
            "status,e2e_ms\n200,5\n503,5\n404,5\n",
            "--slo e2e=1s"
        )),
        [3, 1, 1, 1]
    );
}

#[test]
fn a_config_error_names_the_file() {
    let folder = Folder::with("log", CSV)
        .and("typo.toml", "[class.chat]\ntftt = '1s'\n")
        .and("huge.toml", "#".repeat((1 << 20) + 1))
        .and("bom.toml", "\u{feff}[class.chat]\r\nttft = '1s'\r\n");
    assert_has(folder.error("report log --config typo.toml"), "typo.toml");
    assert_has(
        folder.error("report log --config huge.toml"),
        "huge.toml: the file is larger than the limit of 1 MiB",
    );
    assert_has(
        folder.error("report log --config bom.toml --slo ttft=1s"),
        "cannot be used with",
    );
    assert_eq!(
        folder.json("report log --config bom.toml")["classes"]["chat"]["good"],
        1
    );
}

#[test]
fn a_result_with_more_entries_than_the_limit_is_refused() {
    let list = format!("[{}0]", "0,".repeat(1_000_000));
    for result in [
        format!(r#"{{"ttfts":{list}}}"#),
        format!(r#"{{"ttfts":[1],"itls":[{list}]}}"#),
        format!(r#"{{"benchmarks":[{{"requests":{{"successful":{list}}}}}]}}"#),
    ] {
        let error = Folder::with("r.json", result).error("report r.json");
        assert_has(error, "limit of 1,000,000");
    }
}

#[test]
fn junk_model_names_do_not_take_the_place_of_one_that_was_served() {
    let junk = (0..40).map(|n| json!({ "model": n, "outcome": "rejected", "e2e_ms": 1 }));
    let served = json!({ "model": "real", "outcome": "completed", "e2e_ms": 1 });
    let class = class(lines(junk.chain([served])), "");
    assert_has(&class["by_model"], "\"real\"");
}

#[test]
fn the_keys_that_lead_to_a_cause_are_read_from_a_table() {
    let table = |stall: &str| {
        "ttft_ms,trace_id,trace_sampled,shared_stall_ms,nearby_prompt_tokens\n\
         182.4,4bf92f3577b34da6a3ce929d0e0e4736,false,0,8000\n182.5,,,,\n"
            .to_owned()
            + &format!("182.6,any text,,{stall},\n")
    };
    for (stall, bad_lines) in [("950.5", 0), ("long", 1)] {
        assert_eq!(report(table(stall), SLO)["input"]["bad_lines"], bad_lines);
    }
}
