# shellcheck shell=bash
# shellcheck disable=SC2034  # The variables set here are for the scripts that source this file.
#
# Describes what the workspace in the current folder makes public. Source it after lib.sh.

LIBRARIES=(goodput goodput-tail)

# document_as_json [RUSTDOC_OPTION...]: documents each library with all features, and sets
# RUSTDOC_JSON to the folder of the files. From here on, the script uses the oldest supported Rust.
document_as_json() {
    # One fixed compiler, so that the result does not change with the contributor's.
    need_oldest_rust
    PATH=$OLDEST_RUST:$PATH
    build_in oldest-rust
    RUSTDOC_JSON=$CARGO_TARGET_DIR/doc

    # JSON output is unstable. Only rustdoc is unlocked, so dependencies build as they do for users.
    printf '#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc -Z unstable-options --output-format json %s "$@"\n' \
        "$*" >"$SCRATCH/rustdoc"
    chmod +x "$SCRATCH/rustdoc"
    rm -f "$RUSTDOC_JSON"/*.json
    RUSTDOC=$SCRATCH/rustdoc cargo doc --locked "${LIBRARIES[@]/#/--package=}" --all-features --lib --no-deps
}
