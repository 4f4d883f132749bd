#!/usr/bin/env bash
# Each library compiles without a warning with no feature and with each feature alone, and the
# default build stays light.
source .ci/lib.sh

need_program jq
build_in features
cargo metadata --locked --no-deps --format-version 1 >"$SCRATCH/metadata.json"

for crate in goodput goodput-tail; do
    features=$(jq --raw-output --arg crate "$crate" \
        '.packages[] | select(.name == $crate) | .features | keys[]' "$SCRATCH/metadata.json")
    for feature in '' $features; do
        nice cargo clippy --quiet --locked --package "$crate" --no-default-features \
            --features "$feature" -- -D warnings
        echo "ok: $crate with ${feature:-no feature}"
    done
done

cargo tree --locked --package goodput --edges normal --prefix none >"$SCRATCH/dependencies"
if grep -E '^(tokio|hyper|http|serde_json|toml|metrics-exporter-prometheus) ' "$SCRATCH/dependencies"; then
    fail "the default build depends on the crates above"
fi
echo "ok: the default build has no runtime, HTTP stack or file format"
