#!/usr/bin/env bash
# Each library compiles without a warning with no feature and with each feature alone.
source .ci/lib.sh

need_program jq
build_in features
cargo metadata --locked --no-deps --format-version 1 >"$SCRATCH/metadata.json"

for crate in goodput goodput-tail; do
    features=$(jq --raw-output --arg crate "$crate" \
        '.packages[] | select(.name == $crate) | .features | keys[]' "$SCRATCH/metadata.json")
    for feature in '' $features; do
        cargo clippy --quiet --locked --package "$crate" --no-default-features \
            --features "$feature" -- -D warnings
        echo "ok: $crate with ${feature:-no feature}"
    done
done
