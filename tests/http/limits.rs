//! Bodies that would exhaust a careless reader.

use goodput::Outcome;
use goodput::wire::{MemoryBudget, ReadOptions, Reader};

use crate::reading::{DONE, Read, WHOLE, delta, gzip, read, text};
use crate::rig::{Rig, SSE};

const MIB: usize = 1 << 20;

#[test]
fn an_endless_line_stops_at_16_mib_while_the_bytes_flow() {
    for opening in ["data: ", ": ", "{\"text\":\""] {
        let rig = Rig::new();
        let mut response = rig.respond(200, SSE);
        response.pass(opening);
        let piece = vec![b'a'; MIB];
        let memory = allocation_counter::measure(|| {
            for mebibytes in 1..=64 {
                response.pass(&piece);
                assert_eq!(rig.settled().len(), usize::from(mebibytes >= 16));
            }
        });
        assert_eq!(rig.only_record().outcome, Outcome::Unreadable);
        assert!(
            memory.bytes_max < 34 * MIB as u64 && memory.bytes_current < MIB as i64,
            "{memory:?}"
        );
    }
}

#[test]
fn a_gzip_bomb_stops_at_the_limit_while_the_bytes_flow() {
    for filling in ["a", "\n", ":\n\n"] {
        let mut rig = Rig::new();
        rig.layer = rig
            .layer
            .read_options(ReadOptions::new().max_event_size(MIB));
        let member = gzip(filling.repeat(MIB / 4).as_bytes());
        // Over a gibibyte, in one read.
        let bomb = [gzip((text("a") + ": ").as_bytes()), member.repeat(4096)].concat();
        let mut response = rig.respond(200, &[("content-encoding", "gzip")]);
        let memory = allocation_counter::measure(|| response.pass(&bomb));
        assert_eq!(rig.only_record().outcome, Outcome::Unreadable);
        assert!(
            memory.bytes_max < (bomb.len() + 4 * MIB) as u64,
            "{memory:?}"
        );
        response.pass(&member);
    }
}

#[test]
fn deep_nesting_is_unreadable_while_the_bytes_flow() {
    let nested = |depth: usize| {
        delta(&format!(
            r#"{{"content":"a","x":{}{}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        ))
    };
    assert_eq!(read(nested(124) + DONE).outcome, Outcome::Completed);
    assert_eq!(
        read(nested(125) + DONE).error.unwrap(),
        "the JSON is nested more than 128 levels deep"
    );
    for body in [nested(MIB), "[".repeat(MIB), r#"{"a":"#.repeat(MIB)] {
        let record = Rig::new().play(&[(1, body), (2, DONE.into())]);
        assert_eq!(
            (record.outcome, record.e2e),
            (Outcome::Unreadable, crate::rig::ms(1))
        );
    }
}

#[test]
fn the_limit_is_exact_and_for_one_event_however_it_is_split() {
    let stream = text("a").repeat(50) + &text("ab") + DONE;
    for (body, largest) in [(stream.as_str(), text("ab").len()), (WHOLE, WHOLE.len())] {
        for (limit, outcome) in [
            (largest, Outcome::Completed),
            (largest - 1, Outcome::Unreadable),
        ] {
            for size in [1, 7, body.len()] {
                let reader = Reader::with_options(ReadOptions::new().max_event_size(limit));
                assert_eq!(
                    Read::of(reader, body.as_bytes().chunks(size)).outcome,
                    outcome
                );
            }
        }
    }
}

/// Rescanning what is buffered would make this some 10¹¹ steps.
#[test]
fn a_long_event_in_tiny_pieces_is_read_and_then_let_go() {
    let long = "a".repeat(MIB);
    for body in [
        text(&long),
        format!(r#"{{"model":"m","response":"{long}","done":false}}"#),
    ] {
        let (mut reader, mut chunks) = (Reader::new(), 0);
        let memory = allocation_counter::measure(|| {
            body.as_bytes()
                .chunks(3)
                .for_each(|piece| reader.read(piece, |_, reading| chunks += reading.tokens));
        });
        assert_eq!(chunks, 1);
        assert!(memory.bytes_current < 8192, "{memory:?}");
    }
}

#[test]
fn an_ordinary_chunk_allocates_nothing() {
    let mut reader = Reader::new();
    let events = [text("a"), text("other"), delta(r#"{"reasoning":"b"}"#)];
    let mut read_all = || {
        events.iter().for_each(|event| {
            reader.read(event.as_bytes(), |_, reading| assert_eq!(reading.tokens, 1))
        })
    };
    read_all();
    assert_eq!(allocation_counter::measure(read_all).count_total, 0);
}

#[test]
fn huge_numbers_and_messages_are_bounded() {
    let max = u64::MAX;
    let event = format!(
        "data: {{\"choices\":[{{\"index\":{max},\"delta\":{{\"content\":\"a\"}}}}],\"usage\":{{\"prompt_tokens\":{max}9,\"completion_tokens\":{max}}}}}\n\n"
    );
    let error = format!("data: {{\"error\":\"{}\"}}\n\n", "é".repeat(5000));
    let read = read(event.clone() + &error);
    assert_eq!(
        (read.tokens(), read.error.map(|message| message.len())),
        ((None, Some(max)), Some(1024))
    );
    assert_eq!(
        Rig::new().play(&[(1, event.repeat(2) + DONE)]).outcome,
        Outcome::Completed
    );
}

#[test]
fn large_bodies_share_one_budget_and_leave_room_for_small_ones() {
    let options = ReadOptions::new().memory_budget(MemoryBudget::new(4 * MIB));
    let holding = |bytes: usize| {
        let mut reader = Reader::with_options(options.clone());
        reader.read(format!("data: {}", "a".repeat(bytes)).as_bytes(), |_, _| {});
        reader
    };
    let first = holding(3 * MIB);
    let outcomes = [
        first.outcome(),
        holding(MIB).outcome(),
        holding(MIB / 8).outcome(),
    ];
    assert_eq!(outcomes, [None, Some(Outcome::Unreadable), None]);
    drop(first);
    assert_eq!(holding(3 * MIB).outcome(), None);
}

#[test]
fn a_gzip_of_endless_small_events_is_given_up() {
    let mut reader = Reader::with_options(ReadOptions::new().max_event_size(MIB));
    let (bomb, mut events) = (gzip(text("a").repeat(200_000).as_bytes()), 0);
    reader.read(&bomb, |_, _| events += 1);
    assert_eq!(reader.outcome(), Some(Outcome::Unreadable));
    assert!(events < 100_000, "{events}");
}

#[test]
fn the_index_of_one_event_is_bounded() {
    let body = format!("{{\"choices\":[{}[]]}}", "[],".repeat(3 * MIB));
    let mut reader = Reader::new();
    let memory = allocation_counter::measure(|| reader.read(body.as_bytes(), |_, _| {}));
    assert_eq!(reader.outcome(), Some(Outcome::Unreadable));
    assert!(memory.bytes_max < 40 * MIB as u64, "{memory:?}");
}
