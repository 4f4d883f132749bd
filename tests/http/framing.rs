//! Server-sent events, NDJSON and arrays, as the standards and real servers write them.

use std::io::Write;

use goodput::Outcome;
use goodput::wire::{Dialect, Event, ReadOptions, Reader, Reading};

use crate::reading::{DONE, Read, STOP, WHOLE, gzip, read, sse, text};

#[test]
fn every_spelling_of_a_stream_reads_alike() {
    let clean = text("a") + &text("b") + &text("c") + STOP + DONE;
    let spellings = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace("\n\n", "\n\r\n\n\n"),
        clean.replace("data: ", "data:"),
        clean.replace(
            "data: ",
            ": comment\nid: 7\nretry: 5\nDATA: x\nother\nevent: message\ndata: ",
        ),
        clean.replace(
            "\n\n",
            "\nevent: after\n\n: only a comment\n\nevent: no data\n\n",
        ),
        clean.replace("\"choices\":", "\r\ndata: \"choices\"\ndata\ndata: :"),
        clean.trim_end().to_owned(),
        format!("\u{feff}{clean}"),
        format!("\n\n{clean}"),
    ];
    for body in spellings {
        let read = read(&body);
        assert_eq!(
            (read.events.len(), read.chunks(), read.outcome),
            (5, 3, Outcome::Completed),
            "{body:?}"
        );
    }
}

#[test]
fn unknown_events_and_fields_are_skipped() {
    let strangers = sse(&[
        r#"{"type":"banner","choices":7}"#,
        "plain text",
        "[1]",
        "null",
    ]);
    let odd = sse(&[
        r#"{"new":{"error":"x"},"error":null,"choices":[{"delta":{"content":"a"},"logprobs":[-Infinity,NaN]}]}"#,
    ]);
    let read = read(strangers.clone() + &odd + &strangers.repeat(9) + &odd + STOP + DONE);
    assert_eq!(
        (read.chunks(), read.first_chunk_event(), read.outcome),
        (2, Some(4), Outcome::Completed)
    );
}

#[test]
fn keep_alives_may_go_on_for_as_long_as_a_request_queues() {
    let waiting = ": ping\n\nevent: ping\ndata: {\"t\":1}\n\ndata:\n\ndata: {}\n\ndata: {\"type\":\"keepalive\"}\n\n".repeat(20);
    assert_eq!(read(&waiting).outcome, Outcome::CutOff);
    assert_eq!(
        read(waiting + &text("a") + DONE).outcome,
        Outcome::Completed
    );
    assert_eq!(read("\n ".repeat(500) + WHOLE).outcome, Outcome::Completed);
}

#[test]
fn what_is_no_known_format_is_unreadable() {
    let bodies = [
        "ok",
        "ok\n",
        "Hello, world",
        "<!doctype html>",
        "\0\u{1}",
        "[1,2]",
        r#"{"object":"list","data":[]}"#,
        "{'a':1}",
        "data: Hi\n\ndata: [DONE]\n\n",
    ];
    for body in bodies {
        let read = read(body);
        assert_eq!(
            (read.outcome, read.dialect, read.error.is_some()),
            (Outcome::Unreadable, None, true),
            "{body}"
        );
    }
}

#[test]
fn a_stream_in_an_unknown_dialect_is_given_up_before_its_end() {
    let mut reader = Reader::new();
    reader.read(sse(&[r#"{"word":"a"}"#; 8]).as_bytes(), |_, _| {});
    assert_eq!(reader.outcome(), Some(Outcome::Unreadable));
}

#[test]
fn a_flushed_gzip_event_is_read_without_waiting_for_more() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    let mut reader = Reader::new();
    for size in [1, 100_000, 1] {
        encoder
            .write_all(text(&"a".repeat(size)).as_bytes())
            .unwrap();
        encoder.flush().unwrap();
        let mut chunks = 0;
        reader.read(&std::mem::take(encoder.get_mut()), |_, reading| {
            chunks += reading.tokens
        });
        assert_eq!(chunks, 1);
    }
}

#[test]
fn gzip_may_be_in_members_cut_short_or_corrupt() {
    let member = gzip(text("a").as_bytes());
    let two = read([member.clone(), member.clone(), gzip(DONE.as_bytes())].concat());
    assert_eq!((two.chunks(), two.outcome), (2, Outcome::Completed));
    assert_eq!(read(&member[..20]).outcome, Outcome::CutOff);
    assert_eq!(
        read([&member[..10], &[0xff; 20]].concat()).error.unwrap(),
        "the gzip data is corrupt"
    );
}

#[test]
fn corrupt_gzip_fails_with_the_chunks_that_came_before() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text("a").repeat(3).as_bytes()).unwrap();
    encoder.flush().unwrap();
    let read = read([encoder.get_ref().as_slice(), &[0xff; 20]].concat());
    assert_eq!((read.chunks(), read.outcome), (3, Outcome::Failed));
}

#[test]
fn padding_after_gzip_is_ignored_and_a_wrong_checksum_is_not() {
    let padded = |body: &str| [gzip(body.as_bytes()), vec![0; 512]].concat();
    assert_eq!(
        read(padded(&(text("a") + STOP))).outcome,
        Outcome::Completed
    );
    assert_eq!(read(padded(WHOLE)).outcome, Outcome::Completed);
    assert_eq!(read(padded(&text("a"))).outcome, Outcome::CutOff);

    let mut wrong = gzip((text("a") + STOP).as_bytes());
    *wrong.iter_mut().nth_back(6).unwrap() ^= 1;
    assert_eq!(read(wrong).outcome, Outcome::Failed);
    assert_eq!(read(b"\x1f is not gzip").outcome, Outcome::Unreadable);
}

#[test]
fn a_stream_that_turns_into_an_error_page_has_failed() {
    let line = "{\"model\":\"m\",\"response\":\"a\",\"done\":false}\n";
    let read = read(line.repeat(3) + "<html>502 Bad Gateway</html>");
    assert_eq!((read.chunks(), read.outcome), (3, Outcome::Failed));
}

/// Claims events that the built-in OpenAI dialect would also take.
#[derive(Clone)]
struct Batches;

impl Dialect for Batches {
    fn name(&self) -> &'static str {
        "batches"
    }

    fn recognises(&self, event: Event<'_>) -> bool {
        event.data().starts_with(br#"{"batch""#)
    }

    fn read(&mut self, event: Event<'_>, reading: &mut Reading) {
        let json: serde_json::Value = serde_json::from_slice(event.data()).unwrap();
        reading.tokens = json["batch"].as_u64().unwrap_or(0);
        reading.finish = json["last"].as_bool().map(|_| goodput::Finish::Length);
        reading.finish_word = json["why"].as_str().map(str::to_owned);
        reading.error = json["oops"].as_str().map(str::to_owned);
    }
}

#[test]
fn a_users_dialect_comes_first_and_leaves_the_others_working() {
    let options = ReadOptions::new().dialect(Batches);
    let read = |body: &str| Read::of(Reader::with_options(options.clone()), [body.as_bytes()]);
    let batch = r#"{"batch":3,"choices":[]}"#;
    assert_eq!(read(&sse(&[batch, batch])).outcome, Outcome::CutOff);
    assert_eq!(
        read(&sse(&[batch, r#"{"oops":"no"}"#])).error.as_deref(),
        Some("no")
    );
    for (word, outcome) in [("eos", Outcome::Completed), ("abort", Outcome::Failed)] {
        let ended = read(&sse(&[batch, &format!(r#"{{"why":"{word}"}}"#)]));
        assert_eq!((ended.outcome, ended.finish_word()), (outcome, Some(word)));
    }
    assert_eq!(read(r#"{"batch":3,"last":true}"#).streamed, Some(false));
    assert_eq!(read(&(text("a") + DONE)).dialect, Some("openai-chat"));

    let mut rig = crate::rig::Rig::new();
    rig.layer = rig.layer.read_options(options.clone());
    let record = rig.play(&[(10, batch), (20, batch), (40, r#"{"batch":2,"last":true}"#)]);
    assert_eq!(
        (record.output_tokens, record.tpot, record.outcome),
        (Some(8), crate::rig::ms(6), Outcome::Completed)
    );
}

/// Each event repeats all the text so far.
#[derive(Clone, Default)]
struct Cumulative {
    len: usize,
}

impl Dialect for Cumulative {
    fn name(&self) -> &'static str {
        "cumulative"
    }

    fn recognises(&self, _: Event<'_>) -> bool {
        true
    }

    fn read(&mut self, event: Event<'_>, reading: &mut Reading) {
        reading.tokens = (event.data().len() > self.len).into();
        self.len = event.data().len();
    }
}

#[test]
fn a_users_dialect_has_fresh_state_for_each_response() {
    let options = ReadOptions::new().dialect(Cumulative::default());
    let body = sse(&["a", "ab", "ab", "abc"]);
    for _ in 0..2 {
        let reader = Reader::with_options(options.clone());
        assert_eq!(Read::of(reader, [body.as_bytes()]).chunks(), 3);
    }
}
