#!/usr/bin/env bash
# Each use of an adapter or a `Call` that would give a wrong verdict fails to compile, and the compiler names the
# call to use.
# shellcheck disable=SC2016  # The backticks are the compiler's.
source .ci/lib.sh

build_in misuse
mkdir -p "$SCRATCH/misuse/src"
cp Cargo.lock "$SCRATCH/misuse"
cat >"$SCRATCH/misuse/Cargo.toml" <<TOML
[package]
name = "misuse"
edition = "2024"

[dependencies]
bytes = "1"
futures-util = { version = "0.3", default-features = false }
goodput = { path = "$PWD", default-features = false }
goodput-tail = { path = "$PWD/tail", default-features = false }
TOML

# compile CODE: CODE can use a tracker, a breaker and the streams of `source::<Item>()`.
compile() {
    cat >"$SCRATCH/misuse/src/lib.rs" <<RUST
#![allow(unused)]
use futures_util::{Stream, StreamExt, stream};
use goodput::{TrackExt, Tracker};
use goodput_tail::{Breaker, Call, Timeouts};

enum Event { Role, Text(String) }

fn source<T>() -> impl Stream<Item = T> + Unpin { stream::empty() }

fn serve(_: impl Stream) {}

fn handler(tracker: Tracker, breaker: &Breaker) { $1; }
RUST
    cargo check --quiet --manifest-path "$SCRATCH/misuse/Cargo.toml" 2>"$SCRATCH/message"
}

# refused CODE ADVICE
refused() {
    ! compile "$1" || fail "this compiles: $1"
    grep -qF "$2" "$SCRATCH/message" || fail "the message lacks '$2': $(cat "$SCRATCH/message")"
    echo "ok: $1 is refused, with: $2"
}

compile 'serve(source::<String>().track_items(tracker).until_vouched().0)' ||
    fail "the right call does not compile: $(cat "$SCRATCH/message")"

refused 'serve(source::<String>().track_items(tracker))' 'call `.until_vouched()`'
refused 'serve(source::<Result<u32, ()>>().track_results(tracker))' 'call `.without_end_marker()`'
refused 'for _ in ["a"].into_iter().track_items(tracker) {}' 'call `.until_vouched()`'
refused 'source::<String>().track_items(tracker).next()' 'NeedsUntilVouchedOrWithoutEndMarker'
refused 'source::<Result<String, ()>>().track_items(tracker)' 'call `track_results`'
refused 'source::<Result<bytes::Bytes, ()>>().track_results(tracker)' 'ClientLayer'
refused 'source::<Vec<u8>>().track_items(tracker)' 'ClientLayer'
refused 'source::<Event>().track_items(tracker)' 'call `track_with`'
refused 'source::<Result<Event, ()>>().track_results(tracker)' 'call `track_with`'
refused 'Call::new(tracker.handle(), |_| source::<Result<Event, ()>>()).timeouts(Timeouts::new())' \
    'call `.output_if('
refused 'Call::new(tracker.handle(), |_| source::<Result<String, ()>>()).breaker(breaker)' \
    'call `.invalid_if('
