use std::fmt::Write;

use tempfile::NamedTempFile;

use super::*;

const AZURE: &str = "TIMESTAMP,ContextTokens,GeneratedTokens\r\n\
                     2023-11-16 18:17:03.5000000,4808,10\r\n\
                     2023-11-16 18:17:05.0000000,110,27\r\n\
                     2023-11-16 18:17:33.5000000,34,12";
const ROWS: [(u128, u64, u64); 3] = [(0, 4808, 10), (1500, 110, 27), (30_000, 34, 12)];

fn saved(content: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

fn read(content: &str, window: usize) -> anyhow::Result<(Vec<TracedRequest>, String)> {
    let mut trace = Trace::with_window(saved(content).path(), window)?;
    let rows = trace.by_ref().collect::<anyhow::Result<_>>()?;
    Ok((rows, trace.warnings().join("\n")))
}

/// Milliseconds and the two lengths.
fn plain(rows: &[TracedRequest]) -> Vec<(u128, u64, u64)> {
    rows.iter()
        .map(|row| (row.at.as_millis(), row.input_tokens, row.output_tokens))
        .collect()
}

#[test]
fn every_format_gives_the_same_requests() {
    for content in [
        AZURE,
        "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n\
         5,ChatGPT,4808,10,4818,API log\n6.5,GPT-4,110,27,137,API log\n35,GPT-4,34,12,46,API log\n",
        r#"{"timestamp": 0, "input_length": 4808, "output_length": 10}
           {"timestamp": 1500, "input_length": 110, "output_length": 27}
           {"timestamp": 30000, "input_length": 34, "output_length": 12}"#,
        r#"{"started_at":"2026-01-05T09:30:01.500Z","outcome":"completed","input_tokens":110,"output_tokens":27}
           {"started_at":"2026-01-05T09:30:00Z","outcome":"completed","input_tokens":4808,"output_tokens":10}
           {"started_at":"2026-01-05T09:30:30Z","outcome":"completed","input_tokens":34,"output_tokens":12}"#,
        "timestamp,input_length,output_length\n1767605400,4808,10\n1767605401.5,110,27\n1767605430,34,12\n",
        "timestamp_ms,input_tokens,output_tokens\n100,4808,10\n1600,110,27\n30100,34,12\n",
    ] {
        let (rows, warnings) = read(content, 10).unwrap();
        assert_eq!((&*plain(&rows), &*warnings), (&ROWS[..], ""), "{content}");
        assert!(is_trace(content.as_bytes()), "{content}");
    }
    for prompts in [
        "Tell me the timestamp, please.\n",
        r#"{"prompt":"a","output_tokens":5}"#,
    ] {
        assert!(!is_trace(prompts.as_bytes()));
    }
}

#[test]
fn a_trace_saved_by_a_spreadsheet_reads_like_the_original() {
    let continental = AZURE.replace(',', ";").replace('.', ",");
    for content in [
        format!("\u{feff}Code trace\n\n{AZURE}\nTotal,4952,49\n,,\n"),
        continental.replace("4808", "4.808"),
        AZURE.replace("2023-11-16", "11/16/2023").replace("4808", "\"4,808\""),
        AZURE.replace("2023-11-16", "16.11.2023"),
        AZURE.to_lowercase().replace(',', "\t"),
        "TIMESTAMP,ContextTokens,GeneratedTokens\n45246.75,4808,10\n45246.75001736112,110,27\n45246.75034722223,34,12".to_owned(),
    ] {
        assert_eq!(plain(&read(&content, 10).unwrap().0), ROWS, "{content}");
    }
}

#[test]
fn prefix_ids_are_read_from_json_and_from_a_cell() {
    for content in [
        r#"{"timestamp":0,"input_length":600,"output_length":1,"hash_ids":[0, 18446744073709551615]}"#,
        "timestamp,input_length,output_length,hash_ids\n0,600,1,\"[0.0, -1]\"\n",
    ] {
        assert_eq!(read(content, 10).unwrap().0[0].prefix_ids, [0, u64::MAX]);
    }
}

#[test]
fn a_log_is_replayed_as_the_traffic_that_was_offered() {
    let log = "started_at,class,outcome,input_tokens,output_tokens,target_tokens,generates,attributes.phase\n\
               1767605400,chat,completed,9,9,,,warmup\n\
               1767605401,chat,completed,100,40,512,,\n\
               1767605402,code,completed,300,60,512,,\n\
               1767605403,chat,rejected,,0,512,,\n\
               1767605404,chat,cut_off,70,3,20,,\n\
               1767605405,chat,invalid,,0,,,\n\
               1767605406,embed,completed,5,0,,false,\n";
    let (rows, warnings) = read(log, 10).unwrap();
    assert_eq!(
        plain(&rows),
        [
            (0, 100, 40),
            (1000, 300, 60),
            (2000, 156, 50),
            (3000, 70, 20)
        ]
    );
    assert_eq!(rows[1].class.as_deref(), Some("code"));
    for said in [
        "warm-up",
        "invalid",
        "generates nothing",
        "mean length (2 times, first on line 5)",
    ] {
        assert!(warnings.contains(said), "{warnings}");
    }
}

#[test]
fn a_failed_request_of_burstgpt_is_replayed_with_a_typical_answer() {
    let (rows, warnings) = read(
        "Timestamp,Request tokens,Response tokens\n5,10,0\n6,20,30\n",
        10,
    )
    .unwrap();
    assert_eq!(plain(&rows), [(0, 10, 30), (1000, 20, 30)]);
    assert!(warnings.contains("mean length (line 2)"), "{warnings}");
}

#[test]
fn a_row_with_an_empty_length_is_replayed_with_a_typical_one() {
    let table = "timestamp,input_length,output_length\n0,,5\n1,10,\n2,30,15\n3,,\n";
    let (rows, _) = read(table, 10).unwrap();
    assert_eq!(
        plain(&rows),
        [(0, 20, 5), (1, 10, 10), (2, 30, 15), (3, 20, 10)]
    );
}

fn with_times(times: impl Iterator<Item = u32>) -> String {
    let mut table = "timestamp_ms,input_tokens,output_tokens\n".to_owned();
    times
        .zip(1..)
        .for_each(|(time, row)| writeln!(table, "{time},{row},1").unwrap());
    table
}

#[test]
fn rows_are_put_in_order_within_a_window_and_refused_far_beyond_it() {
    let shuffled = with_times((0..1000).map(|index| (index ^ 7) / 2));
    let (rows, warnings) = read(&shuffled, 8).unwrap();
    assert_eq!((rows.len(), &*warnings), (1000, ""));
    assert!(rows.is_sorted_by_key(|row| (row.at, row.input_tokens)));

    let (rows, warnings) = read(&with_times((0..1000).chain([5])), 8).unwrap();
    assert!(rows.len() == 1001 && rows.is_sorted_by_key(|row| row.at));
    assert!(warnings.contains("replayed late (line 1002)"), "{warnings}");

    let error = read(&with_times((0..500).chain(0..500)), 8).unwrap_err();
    assert!(
        format!("{error:#}").contains("sort them by time"),
        "{error:#}"
    );
}

#[test]
fn a_half_written_last_line_is_left_out_and_told() {
    let survey = Trace::survey(saved(&format!("{AZURE}\n2023-11-16 18:1")).path()).unwrap();
    let TraceSurvey {
        requests,
        span,
        input_tokens,
        output_tokens,
        warnings,
    } = survey;
    assert_eq!(
        (requests, span.as_secs(), input_tokens, output_tokens),
        (3, 30, 4952, 49)
    );
    assert!(
        warnings[0].contains("1 bad line left out; line 5"),
        "{warnings:?}"
    );
}

#[test]
fn what_cannot_be_replayed_is_refused_with_its_cause() {
    for (content, cause) in [
        ("ttft_ms\n5\n", "not a trace"),
        ("timestamp_s,input_tokens,output_tokens\n", "no request"),
        (
            "timestamp,input_tokens,output_tokens\n5,1,1\n",
            "timestamp_s or timestamp_ms",
        ),
        (
            &AZURE.replace("2023-11-16 18:", ""),
            "line 2: TIMESTAMP is \"17:03.5000000\"",
        ),
        (
            "TIMESTAMP,ContextTokens,GeneratedTokens\n11/16/2023 18:17,1,1\n",
            "with its seconds",
        ),
        (
            &AZURE.replacen("2023", "1970", 1),
            "line 3 is 19,358 days away",
        ),
        (&AZURE.replace(",1", ",-1"), "3 of 3 lines cannot be read"),
        (r#"{"prompt":"a"}"#, "no time of arrival"),
        (
            r#"{"started_at":1767605400,"outcome":"completed"}"#,
            "lacks input_tokens",
        ),
    ] {
        let error = format!("{:#}", read(content, 10).unwrap_err());
        assert!(error.contains(cause), "{content}: {error}");
    }
}

#[test]
#[ignore = "reads the recorded files in GOODPUT_CORPUS"]
fn the_published_traces_are_read_whole() {
    let corpus = std::env::var_os("GOODPUT_CORPUS").expect("GOODPUT_CORPUS is set");
    for (name, requests, seconds) in [
        ("AzureLLMInferenceTrace_code.csv", 8819, 3436.0),
        ("AzureLLMInferenceTrace_conv.csv", 19_366, 3502.0),
        ("mooncake_conversation_trace.jsonl", 12_031, 3537.0),
    ] {
        let survey = Trace::survey(&Path::new(&corpus).join("traces").join(name)).unwrap();
        assert_eq!(
            (
                survey.requests,
                survey.span.as_secs_f64().round(),
                survey.warnings
            ),
            (requests, seconds, vec![])
        );
    }
}
