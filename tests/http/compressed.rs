//! Requests whose bodies have a content coding.

use std::convert::Infallible;
use std::io::Read;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};
use futures_util::{FutureExt, stream};
use goodput::http::RequestBody;
use goodput::{Config, Grade, Settled};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tower::{Layer, Service, service_fn};

use crate::reading::WHOLE;
use crate::rig::{Rig, post};

fn encode(coding: &str, text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    match coding {
        "gzip" => GzEncoder::new(text, Compression::fast()).read_to_end(&mut bytes),
        "deflate" => ZlibEncoder::new(text, Compression::fast()).read_to_end(&mut bytes),
        _ => return compress_to_vec(text, CompressionLevel::Fastest),
    }
    .unwrap();
    bytes
}

/// The body comes in pieces, and its whole answer takes longer than a first token may.
fn call(coding: &str, body: &[u8]) -> Settled {
    let rig = Rig::with(Config::from_toml("class.chat = { ttft = '1s', e2e = '5s' }").unwrap());
    let frame = |piece| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(piece)));
    let frames = StreamBody::new(stream::iter(body.chunks(7).map(frame)));
    let mut request = post("/v1/chat/completions", frames);
    (request.headers_mut()).insert("content-encoding", coding.parse().unwrap());
    let handler = async |request: Request<RequestBody<_>>| {
        let passed = request.into_body().collect().await?;
        assert_eq!(passed.to_bytes(), body);
        rig.at(2000);
        rig.monitor.upkeep();
        Ok::<_, Infallible>(Response::new(WHOLE.to_owned()))
    };
    let future = rig.layer.layer(service_fn(&handler)).call(request);
    let Ok(response) = future.now_or_never().unwrap();
    let Ok(_) = response.into_body().collect().now_or_never().unwrap();
    rig.settled().remove(0)
}

#[test]
fn a_compressed_body_reads_like_a_plain_one() {
    let prompt = "word ".repeat(20_000);
    let text = format!(r#"{{"prompt":"{prompt}","model":"packed","max_tokens":9}}"#);
    for coding in ["gzip", "deflate", "ZSTD"] {
        let settled = call(coding, &encode(coding, text.as_bytes()));
        let record = settled.record();
        assert_eq!(record.model.as_deref(), Some("packed"), "{coding}");
        assert_eq!(record.target_tokens, Some(9));
        assert_eq!(settled.verdict().grade(), Grade::Good);
    }
}

#[test]
fn a_body_that_cannot_be_read_earns_no_miss() {
    let mut broken = encode("zstd", br#"{"model":"packed"}"#);
    broken.truncate(9);
    for coding in ["zstd", "gzip", "br"] {
        assert_eq!(
            call(coding, &broken).verdict().grade(),
            Grade::Good,
            "{coding}"
        );
    }
}
