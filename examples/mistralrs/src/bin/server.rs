//! The router of mistral.rs's own server, measured. The lines marked `// +` are all that it takes.
//!
//! The arguments are a model's name on Hugging Face or its folder, and the address to listen on.

use axum::routing::get; // +
use axum::serve::ListenerExt;
use goodput::http::MonitorLayer; // +
use mistralrs_server_core::mistralrs_for_server_builder::MistralRsForServerBuilder;
use mistralrs_server_core::mistralrs_server_router_builder::MistralRsServerRouterBuilder;
use serde_json::json;
use tokio::net::TcpListener;

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let model = args.next().unwrap_or(DEFAULT_MODEL.to_owned());
    let address = args.next().unwrap_or("127.0.0.1:1234".to_owned());

    // Read from JSON, the model's many other settings take their defaults.
    let model = serde_json::from_value(json!({"Plain": {"model_id": model, "dtype": "f32"}}))?;
    let engine = MistralRsForServerBuilder::new().with_model(model);
    let engine = engine.with_cpu(true).build().await?;
    let router = MistralRsServerRouterBuilder::new().with_mistralrs(engine);
    let app = router.build().await?;

    let monitor = goodput::Monitor::from_toml(include_str!("../../slo.toml"))?; // +
    let app = app.layer(MonitorLayer::new(monitor.clone())); // +
    let page = async move || monitor.collect().to_string(); // +
    let app = app.route("/metrics", get(page)); // +

    let listener = TcpListener::bind(address).await?.tap_io(|socket| {
        let _ = socket.set_nodelay(true);
    });
    Ok(axum::serve(listener, app).await?)
}
