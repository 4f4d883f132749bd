#!/usr/bin/env bash
# The public API of both libraries equals its pinned listing, and names no type of a dependency
# that we must stay free to upgrade.
source .ci/lib.sh
source .ci/api.sh

build_in public-api
cargo build --locked --manifest-path .ci/checks/public-api/Cargo.toml
list=$CARGO_TARGET_DIR/debug/list-public-api

# shellcheck disable=SC2119  # It needs no option.
document_as_json
for crate in "${LIBRARIES[@]}"; do
    "$list" "$RUSTDOC_JSON/${crate//-/_}.json" >"$SCRATCH/api"
    if grep -E '(^|[^:_[:alnum:]])(metrics|quanta|hdrhistogram|tokio)\w*::' "$SCRATCH/api"; then
        fail "$crate shows a private dependency's type in the lines above"
    fi
    compare_with_pin "$crate.txt" <"$SCRATCH/api"
done
