//! Compiles and runs the samples of the manual, and those of the API that need a server or a client.

#![cfg(all(doctest, feature = "full"))]

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!($path)] mod $name {})*
    };
}

pages! {
    readme: "../README.md",
    alerts: "../docs/alerts.md",
    clients: "../docs/clients.md",
    configuration: "../docs/configuration.md",
    contract: "../docs/contract.md",
    embedding: "../docs/embedding.md",
    formats: "../docs/formats.md",
    grpc: "../docs/grpc.md",
    http: "../docs/http.md",
    metrics: "../docs/metrics.md",
    objectives: "../docs/objectives.md",
    services: "../docs/services.md",
    top: "../docs/top.md",
    tracing: "../docs/tracing.md",

    grpc_call: "../src/grpc/samples/call.md",
    http_client: "../src/http/samples/client.md",
    http_handle: "../src/http/samples/handle.md",
    http_layer: "../src/http/samples/layer.md",
    trace_id: "../src/live/monitor/samples/trace_id.md",
}
