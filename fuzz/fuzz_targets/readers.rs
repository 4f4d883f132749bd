//! Any bytes, as a request and as a response: no panic, one record, and a reading that does not
//! depend on how the bytes are split.
#![no_main]

use std::convert::Infallible;
use std::sync::LazyLock;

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
    let mut reader = Reader::with_options(options());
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
    let request = Request::new(Full::new(Bytes::copy_from_slice(body)));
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

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let whole = read(body, usize::MAX);
    for piece_len in [1, 2 + body.len() % 200] {
        let split = read(body, piece_len);
        // How much comes out of corrupt gzip before the fault shows does depend on the split.
        if body.first() != Some(&GZIP_MAGIC) {
            assert_eq!(whole, split);
        }
    }
    echo_through_the_layer(body);
});
