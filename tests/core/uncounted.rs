//! The verdict of a stream whose tokens nobody counted, or whose text belies the count.

use goodput::{Outcome, Usage};

use crate::implied::{USUAL, rig, verdict};

#[test]
fn a_pace_that_fails_only_because_long_chunks_were_taken_for_one_token_is_unjudged() {
    let four_tokens = "four more words!";
    for (chunk, gap, usage, expected) in [
        (four_tokens, 30, None, "good"),
        (four_tokens, 60, None, "unjudged: tpot"),
        (four_tokens, 320, None, "unjudged: tpot"),
        (four_tokens, 321, None, "miss: tpot 321ms > 40ms"),
        (four_tokens, 60, Some(40), "good"),
        (four_tokens, 200, Some(40), "miss: tpot 50ms > 40ms"),
        (" word", 60, None, "miss: tpot 60ms > 40ms"),
        ("word ", 60, None, "miss: tpot 60ms > 40ms"),
        (" of it", 120, None, "unjudged: tpot"),
        (" of it", 121, None, "miss: tpot 121ms > 40ms"),
        ("tok12", 41, None, "miss: tpot 41ms > 40ms"),
        (" Paris", 41, None, "miss: tpot 41ms > 40ms"),
        ("7", 41, None, "miss: tpot 41ms > 40ms"),
        ("\n\n", 41, None, "miss: tpot 41ms > 40ms"),
        // A small vocabulary spells these byte by byte.
        ("한", 120, None, "unjudged: tpot"),
        ("한", 121, None, "miss: tpot 121ms > 40ms"),
        ("好人", 240, None, "unjudged: tpot"),
        ("好人", 241, None, "miss: tpot 241ms > 40ms"),
        ("ไท", 240, None, "unjudged: tpot"),
        ("N,", 80, None, "unjudged: tpot"),
        ("F\n", 80, None, "unjudged: tpot"),
        ("5 ", 80, None, "unjudged: tpot"),
        ("3fa9c01be7", 400, None, "unjudged: tpot"),
        ("ACG", 120, None, "unjudged: tpot"),
        ("id\":[", 100, None, "unjudged: tpot"),
        ("314", 120, None, "unjudged: tpot"),
        (", 3", 120, None, "unjudged: tpot"),
        ("314", 90, Some(31), "good"),
        ("314", 121, None, "miss: tpot 121ms > 40ms"),
        ("3141592653", 400, None, "unjudged: tpot"),
        ("3141592653", 401, None, "miss: tpot 401ms > 40ms"),
    ] {
        let rig = rig(USUAL);
        let mut tracker = rig.monitor.start();
        for _ in 0..10 {
            rig.wait(gap);
            tracker.text(chunk);
        }
        usage.map(|tokens| tracker.handle().set_usage(Usage::new().output(tokens)));
        let done = tracker.finish(Outcome::Completed);
        assert_eq!(verdict(&rig, &done), expected, "{chunk} {gap} {usage:?}");
    }
}

#[test]
fn a_count_above_the_tokens_asked_for_does_not_vouch_for_the_pace() {
    for (cap, expected) in [(80, "good"), (79, "good"), (50, "unjudged: tpot")] {
        let rig = rig(USUAL);
        let mut tracker = rig.monitor.start();
        tracker.handle().set_target_tokens(cap);
        for _ in 0..50 {
            rig.wait(55);
            tracker.text("好人");
        }
        tracker.handle().set_usage(Usage::new().output(80));
        assert_eq!(verdict(&rig, &tracker.finish(Outcome::Completed)), expected);
    }
}

#[test]
fn one_chunk_of_two_words_shows_that_the_others_may_be_several_tokens_too() {
    for (last, expected) in [
        (" kata", "miss: tpot 60ms > 40ms"),
        (" kata.", "unjudged: tpot"),
    ] {
        let rig = rig(USUAL);
        let mut tracker = rig.monitor.start();
        for chunk in [" kata"; 49].into_iter().chain([last]) {
            rig.wait(60);
            tracker.text(chunk);
        }
        assert_eq!(verdict(&rig, &tracker.finish(Outcome::Completed)), expected);
    }
}

/// The verdict on a stream whose chunks nobody counts.
fn verdict_of<'a>(limits: &str, chunks: impl IntoIterator<Item = &'a str>, gap: u64) -> String {
    let rig = rig(limits);
    let mut tracker = rig.monitor.start();
    for chunk in chunks {
        rig.wait(gap);
        tracker.text(chunk);
    }
    verdict(&rig, &tracker.finish(Outcome::Completed))
}

fn slices(text: &str, characters: usize) -> Vec<&str> {
    let starts = text.char_indices().map(|(at, _)| at).step_by(characters);
    let edges = Vec::from_iter(starts.chain([text.len()]));
    edges.windows(2).map(|it| &text[it[0]..it[1]]).collect()
}

const PROSE: &str =
    "A gateway may smooth its stream, and send an answer in slices of a few letters.";

#[test]
fn prose_that_comes_letter_by_letter_is_not_taken_for_a_token_a_letter() {
    for (gap, expected) in [
        (2, "good"),
        (20, "unjudged: tpot"),
        (41, "miss: tpot 41ms > 40ms"),
    ] {
        assert_eq!(verdict_of(USUAL, slices(PROSE, 1), gap), expected);
    }
}

#[test]
fn slices_that_no_tokenizer_would_cut_are_not_taken_for_tokens() {
    for (text, sizes) in [
        (PROSE, 1..=4),
        (
            "Шлюз может сглаживать поток и отдавать ответ по частям.",
            1..=2,
        ),
        (r#"{"city":"Paris","unit":"celsius","days":"three"}"#, 1..=3),
        (
            "for item in items {\n    let sum = first + second;\n    print(sum)\n}",
            1..=3,
        ),
        ("网关可以把回答切成一个一个的字，再慢慢发给用户。", 1..=1),
        ("เกตเวย์อาจตัดคำตอบเป็นชิ้นเล็กแล้วค่อยส่งให้ผู้ใช้ทีละชิ้น", 1..=2),
        (
            "{\n        \"a\": 1,\n        \"b\": 2,\n        \"c\": 3\n}",
            2..=3,
        ),
    ] {
        for size in sizes {
            let at = |gap| verdict_of(USUAL, slices(text, size), gap);
            assert_eq!([at(2), at(39)], ["good", "unjudged: tpot"], "{size} {text}");
        }
    }
}

#[test]
fn tokens_that_are_each_cut_to_a_length_are_not_taken_for_several() {
    for tokens in [
        "Regular| exercise| strengthens| the| heart|,| improves| circulation| and| reduces| everyday| stress|.",
        "การ|ออก|กำลัง|กาย|เป็น|ประจำ|มี|ประโยชน์|มากมาย|ต่อ|สุขภาพ|ร่างกาย|และ|จิตใจ|ช่วย|เสริม|สร้าง|ระบบ|หัวใจ",
    ] {
        assert_eq!(verdict_of(USUAL, tokens.split('|'), 39), "good");
        for size in 2..=4 {
            let cut = || tokens.split('|').flat_map(|token| slices(token, size));
            let at = |gap| verdict_of(USUAL, cut(), gap);
            assert_eq!([at(2), at(39)], ["good", "unjudged: tpot"], "{size}");
        }
    }
}

#[test]
fn chunks_that_are_cut_as_tokens_or_words_are_taken_for_tokens() {
    for chunks in [
        "A| gate|way| may| smooth| its| stream|,| and| send| it| in| s|lic|es|.",
        "A |gateway |may |smooth |its |stream |and |send |it |word |by |word ",
        "1|,| |2|,| |3|,| |4|,| |5|,| |6|,| |7|,| |8|,| |9",
        "if| ready| {\n|       | let| sum| =| |1| +| self|.len|();\n|   | }",
        "网关|可以|把|回答|切|成| |2| |个|部分|，|再|发|给|用户|。",
        "李白|写道|：|床|前|明|月|光|，|疑|是|地|上|霜|。|举|头|望|明|月|。",
        "좋아| |😀|!| 진짜| |쩐|다| |😀",
        "確認|してください|。|保存|してください|。",
        "x|x|x|x|x|x|x|x|x|x|x|x|x|x|x|x|x|x",
        &"[|\"|positive|\",\"|negative|\",\"|positive|\"]|\n".repeat(4),
    ] {
        assert_eq!(verdict_of(USUAL, chunks.split('|'), 39), "good", "{chunks}");
    }
}

#[test]
fn a_slice_of_a_token_does_not_last_a_reader_as_long_as_a_token() {
    let limits = "reader_wait = '100ms', reading_pace = '100ms'";
    let at = |gap| verdict_of(limits, slices(PROSE, 2), gap);
    assert_eq!([at(10), at(90)], ["good", "unjudged: reader_wait"]);
    assert!(at(300).starts_with("miss: reader_wait"));
}

#[test]
fn with_no_count_the_cap_shows_that_chunks_were_not_tokens() {
    for (chunk, gap, cap, finish, expected) in [
        ("kata ", 60, 100, "length", "unjudged: tpot"),
        ("kata ", 60, 50, "length", "miss: tpot 60ms > 40ms"),
        ("kata ", 60, 100, "stop", "miss: tpot 60ms > 40ms"),
        ("a", 15, 10, "length", "unjudged: tpot"),
        ("a", 15, 50, "length", "good"),
    ] {
        let rig = rig(USUAL);
        let mut tracker = rig.monitor.start();
        tracker.handle().set_target_tokens(cap);
        for _ in 0..50 {
            rig.wait(gap);
            tracker.text(chunk);
        }
        tracker.handle().set_finish_word(finish);
        let done = tracker.finish(Outcome::Completed);
        assert_eq!(verdict(&rig, &done), expected, "{chunk} {cap} {finish}");
    }
}

#[test]
fn a_wait_that_fails_only_because_short_chunks_of_two_words_were_taken_for_one_token_is_unjudged() {
    let rig = rig("reader_wait = '100ms', reading_pace = '100ms'");
    for (chunk, expected) in [
        (" of it", "unjudged: reader_wait"),
        (" after", "miss: reader_wait 450ms > 100ms"),
    ] {
        let mut tracker = rig.monitor.start();
        for _ in 0..10 {
            rig.wait(150);
            tracker.text(chunk);
        }
        assert_eq!(verdict(&rig, &tracker.finish(Outcome::Completed)), expected);
    }
}

#[test]
fn text_after_the_end_of_the_output_does_not_excuse_a_slow_pace() {
    let rig = rig(USUAL);
    let mut tracker = rig.monitor.start();
    for _ in 0..3 {
        rig.wait(60);
        tracker.text(" a");
    }
    tracker.handle().end_output();
    tracker.text("\n\n[The answer was cut short.]");
    let done = tracker.finish(Outcome::Completed);
    assert_eq!(verdict(&rig, &done), "miss: tpot 60ms > 40ms");
}
