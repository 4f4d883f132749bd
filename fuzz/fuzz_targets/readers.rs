//! Any bytes, as a request and as a response: no panic, one record, and a reading that does not
//! depend on how the bytes are split. The bytes are also read inside sound Bedrock frames, since a
//! fuzzer cannot guess checksums.
#![no_main]

use std::convert::Infallible;
use std::sync::LazyLock;

use base64::prelude::*;
use bytes::Bytes;
use futures_util::FutureExt;
use goodput::http::{HttpHandle, MonitorLayer, RequestBody};
use goodput::wire::{Event, ReadOptions, Reader, Reading};
use goodput::{Monitor, Preset, Slo};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use tower::{Layer, Service, service_fn};

const GZIP_MAGIC: u8 = 0x1f;

static LAYER: LazyLock<MonitorLayer> = LazyLock::new(|| {
    let slo = Slo::preset(Preset::Chat).build().unwrap();
    MonitorLayer::new(Monitor::builder(slo).manual_upkeep().build().unwrap())
        .read_options(options())
});

/// A limit that inputs can reach.
fn options() -> ReadOptions {
    ReadOptions::new().max_event_size(2000)
}

fn read(body: &[u8], piece_len: usize) -> impl PartialEq + std::fmt::Debug {
    let options = options().starts_in_reasoning(body.len().is_multiple_of(5));
    let mut reader = Reader::with_options(options);
    let mut events = Vec::new();
    let mut keep = |event: Event<'_>, reading: &Reading| {
        events.push((
            event.name().map(str::to_owned),
            event.data().to_vec(),
            reading.clone(),
        ));
    };
    body.chunks(piece_len)
        .for_each(|piece| reader.read(piece, &mut keep));
    let outcome = reader.end(&mut keep);
    (
        events,
        outcome,
        reader.dialect(),
        reader.reasoning_chunks(),
        reader.error().map(str::to_owned),
    )
}

fn echo_through_the_layer(body: &[u8]) {
    let echo = async |request: Request<RequestBody<Full<Bytes>>>| {
        let (head, body) = request.into_parts();
        let mut response = Response::new(Full::new(body.collect().await?.to_bytes()));
        *response.extensions_mut() = head.extensions;
        Ok::<_, Infallible>(response)
    };
    let request = Request::post("/v1/chat/completions");
    let request = request.body(Full::new(Bytes::copy_from_slice(body))).unwrap();
    let response = LAYER
        .layer(service_fn(echo))
        .call(request)
        .now_or_never()
        .unwrap()
        .unwrap();
    let (head, echoed) = response.into_parts();
    assert_eq!(
        echoed.collect().now_or_never().unwrap().unwrap().to_bytes(),
        body
    );
    assert!(
        head.extensions
            .get::<HttpHandle>()
            .unwrap()
            .settled()
            .is_some()
    );
}

/// Makes a frame of each line, which is a name, a space and a payload.
fn in_frames(lines: &[u8]) -> Vec<u8> {
    let header = |name: &[u8], value: &[u8]| {
        let len = (value.len() as u16).to_be_bytes();
        [&[name.len() as u8], name, &[7], &len, value].concat()
    };
    let with_checksum = |bytes: &[u8]| [bytes, &crc32fast::hash(bytes).to_be_bytes()].concat();
    let frame = |line: &[u8]| {
        let mut parts = line.splitn(2, |&byte| byte == b' ');
        let (name, payload) = (parts.next().unwrap(), parts.next().unwrap_or_default());
        let wrapped = format!(r#"{{"bytes":"{}"}}"#, BASE64_STANDARD.encode(payload));
        let (headers, payload) = match name {
            // So each recording of server-sent events also seeds Invoke.
            b"data:" => (header(b":event-type", b"chunk"), wrapped.as_bytes()),
            [b'#', raw_headers @ ..] => (raw_headers.to_vec(), payload),
            [b'!', kind @ ..] => {
                let exception = header(b":message-type", b"exception");
                (
                    [exception, header(b":exception-type", kind)].concat(),
                    payload,
                )
            }
            _ => (header(b":event-type", name), payload),
        };
        let lengths = [16 + headers.len() + payload.len(), headers.len()];
        let prelude = with_checksum(&lengths.map(|len| (len as u32).to_be_bytes()).concat());
        with_checksum(&[&prelude, &headers, payload].concat())
    };
    let lines = lines.split(|&byte| byte == b'\n');
    lines
        .filter(|line| !line.is_empty())
        .flat_map(frame)
        .collect()
}

fn read_alike_however_split(body: &[u8]) {
    let whole = read(body, usize::MAX);
    for piece_len in [1, 2 + body.len() % 200] {
        let split = read(body, piece_len);
        // How much comes out of corrupt gzip before the fault shows does depend on the split.
        if body.first() != Some(&GZIP_MAGIC) {
            assert_eq!(whole, split);
        }
    }
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    read_alike_however_split(body);
    read_alike_however_split(&in_frames(body));
    echo_through_the_layer(body);
});
