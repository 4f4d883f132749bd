//! The programs of `traces.sh`: a service on tracing-opentelemetry, and a receiver of its spans.

mod receiver;
mod service;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["receive", address, file] => receiver::run(address, file).await,
        ["serve", address, page, config] => service::run(address, page, config).await,
        _ => anyhow::bail!("usage: receive ADDRESS FILE | serve ADDRESS PAGE_ADDRESS CONFIG"),
    }
}
