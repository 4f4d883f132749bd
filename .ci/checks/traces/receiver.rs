//! Receives spans over OTLP, and writes each as a line of JSON.

use std::fs::File;
use std::io::Write;

use opentelemetry_proto::tonic::collector::trace::v1 as otlp;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::Span;
use otlp::trace_service_server::{TraceService, TraceServiceServer};
use serde_json::{Value, json};
use tonic::transport::server::{Server, TcpIncoming};

struct Receiver(File);

/// The file appears once the address is bound.
pub async fn run(address: &str, file: &str) -> anyhow::Result<()> {
    let socket = TcpIncoming::bind(address.parse()?)?;
    let service = TraceServiceServer::new(Receiver(File::create(file)?));
    Ok(Server::builder()
        .serve_with_incoming(service, socket)
        .await?)
}

#[tonic::async_trait]
impl TraceService for Receiver {
    async fn export(
        &self,
        request: tonic::Request<otlp::ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<otlp::ExportTraceServiceResponse>, tonic::Status> {
        let resources = request.into_inner().resource_spans.into_iter();
        let scopes = resources.flat_map(|resource| resource.scope_spans);
        for span in scopes.flat_map(|scope| scope.spans) {
            (&self.0).write_all(format!("{}\n", as_json(&span)).as_bytes())?;
        }
        Ok(tonic::Response::new(Default::default()))
    }
}

fn as_json(span: &Span) -> Value {
    let hex = |id: &[u8]| String::from_iter(id.iter().map(|byte| format!("{byte:02x}")));
    let seconds = |nanos: u64| nanos as f64 / 1e9;
    let events = span.events.iter();
    let events = events.map(|event| (&*event.name, seconds(event.time_unix_nano)));
    json!({
        "trace": hex(&span.trace_id),
        "id": hex(&span.span_id),
        "parent": hex(&span.parent_span_id),
        "name": span.name,
        "start": seconds(span.start_time_unix_nano),
        "end": seconds(span.end_time_unix_nano),
        "status": span.status.as_ref().map_or(0, |status| status.code),
        "fields": span.attributes.iter().map(field).collect::<Value>(),
        "events": events.collect::<Value>(),
    })
}

fn field(pair: &KeyValue) -> (&str, Value) {
    let value = match pair.value.as_ref().and_then(|any| any.value.as_ref()) {
        Some(any_value::Value::StringValue(text)) => json!(text),
        Some(any_value::Value::IntValue(number)) => json!(number),
        Some(any_value::Value::DoubleValue(number)) => json!(number),
        _ => Value::Null,
    };
    (&pair.key, value)
}
