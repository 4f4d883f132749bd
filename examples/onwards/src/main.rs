//! The `onwards` gateway, measured for each upstream. The lines marked `// +` are all that it takes.
//!
//! The arguments are onwards's file of targets, and the address to listen on.

use anyhow::Context;
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Extension, middleware::map_response, response::Response}; // +
use goodput::http::{HttpHandle, MonitorLayer}; // +
use onwards::target::Targets;
use onwards::{AppState, build_metrics_layer_and_handle, build_router};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let file = args.next().context("give the file of targets")?;
    let address = args.next().unwrap_or("127.0.0.1:3000".to_owned());

    let targets = Targets::from_config_file(&file.into()).await?;
    // This recorder is made inside a library, where nobody can give it buckets.
    let (counting, recorder) = build_metrics_layer_and_handle("onwards");
    let config = goodput::Config::from_toml(include_str!("../slo.toml"))?; // +
    let monitor = goodput::Monitor::builder(config).without_facade().build()?; // +

    let app = build_router(AppState::new(targets))
        .layer(map_response(label_upstream)) // +
        .layer(MonitorLayer::new(monitor.clone())) // +
        .layer(counting);
    let metrics = async move || {
        let mut page = recorder.render();
        page += &monitor.collect().to_string(); // +
        page
    };

    let listener = TcpListener::bind(address).await?.tap_io(|socket| {
        let _ = socket.set_nodelay(true);
    });
    Ok(axum::serve(listener, app.route("/metrics", get(metrics))).await?)
}

// + from here to the end
async fn label_upstream(request: Option<Extension<HttpHandle>>, response: Response) -> Response {
    if let Some((request, by)) = request.zip(response.extensions().get::<onwards::ServedBy>()) {
        request.set_label("upstream", &by.url);
    }
    response
}
