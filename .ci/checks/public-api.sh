#!/usr/bin/env bash
# The public API of both libraries equals its pinned listing, and names no type of a dependency
# that we must stay free to upgrade.
source .ci/lib.sh

build_in public-api
nice cargo build --locked --manifest-path .ci/checks/public-api/Cargo.toml
list=$CARGO_TARGET_DIR/debug/list-public-api

# One fixed compiler, so that the listing does not change with the contributor's.
need_oldest_rust
PATH=$OLDEST_RUST:$PATH
build_in oldest-rust

# JSON output is unstable. Only rustdoc is unlocked, so dependencies build as they do for users.
export RUSTDOC=$SCRATCH/rustdoc
printf '#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc -Z unstable-options --output-format json "$@"\n' >"$RUSTDOC"
chmod +x "$RUSTDOC"
rm -f "$CARGO_TARGET_DIR"/doc/*.json
nice cargo doc --locked --workspace --all-features --lib --no-deps

for crate in goodput goodput-tail; do
    "$list" "$CARGO_TARGET_DIR/doc/${crate//-/_}.json" >"$SCRATCH/api"
    if grep -E '(^|[^:_[:alnum:]])(metrics|quanta|hdrhistogram|tokio)\w*::' "$SCRATCH/api"; then
        fail "$crate shows a private dependency's type in the lines above"
    fi
    compare_with_pin "$crate.txt" <"$SCRATCH/api"
done
