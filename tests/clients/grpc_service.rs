//! What tonic's generator would write for one server-streaming method, with text as its messages.

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::{Buf, BufMut};
use futures_util::stream::BoxStream;
use http::uri::PathAndQuery;
use tokio::net::TcpListener;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Request, Response, Status, Streaming};
use tower::service_fn;

pub type Words = BoxStream<'static, Result<String, Status>>;

pub async fn serve<F>(
    server: Server,
    handler: impl Fn(Request<String>) -> F + Clone + Send + Sync + 'static,
) -> SocketAddr
where
    F: Future<Output = Result<Response<Words>, Status>> + Send + 'static,
{
    let service = service_fn(move |request: http::Request<tonic::body::Body>| {
        let method = service_fn(handler.clone());
        async move {
            let mut grpc = tonic::server::Grpc::new(Text);
            Ok::<_, Infallible>(grpc.server_streaming(method, request).await)
        }
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    tokio::spawn(server.serve_with_incoming(service, incoming));
    address
}

pub async fn generate(
    address: SocketAddr,
    request: Request<String>,
) -> Result<Response<Streaming<String>>, Status> {
    let endpoint = Channel::from_shared(format!("http://{address}")).unwrap();
    let mut grpc = tonic::client::Grpc::new(endpoint.connect_lazy());
    grpc.ready().await.unwrap();
    let path = PathAndQuery::from_static("/llm.Engine/Generate");
    grpc.server_streaming(request, path, Text).await
}

struct Text;

impl Codec for Text {
    type Encode = String;
    type Decode = String;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Text {
    type Item = String;
    type Error = Status;

    fn encode(&mut self, text: String, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(text.as_bytes());
        Ok(())
    }
}

impl Decoder for Text {
    type Item = String;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<String>, Status> {
        let bytes = buffer.copy_to_bytes(buffer.remaining());
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }
}
