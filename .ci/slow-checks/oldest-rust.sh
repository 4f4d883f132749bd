#!/usr/bin/env bash
# The libraries and the command compile with the oldest Rust that Cargo.toml promises.
source .ci/lib.sh

need_oldest_rust
PATH=$OLDEST_RUST:$PATH
build_in oldest-rust
cargo check --locked --workspace --all-features
echo "ok: compiles with $(rustc --version)"
