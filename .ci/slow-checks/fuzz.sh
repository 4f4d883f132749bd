#!/usr/bin/env bash
# Fuzzes the wire readers, starting from the recorded bodies if there are any.
# Usage: bash .ci/slow-checks/fuzz.sh [SECONDS]   (default 600)
source .ci/lib.sh

install_cargo_fuzz() {
    cargo install --locked --debug cargo-fuzz --root "$1"
}
install_once "$CACHE/tools/cargo-fuzz" install_cargo_fuzz
PATH=$CACHE/tools/cargo-fuzz/bin:$PATH

corpus=$CACHE/fuzz/corpus
mkdir -p "$corpus"
if [[ -n ${GOODPUT_CORPUS:-} ]]; then
    for body in "$GOODPUT_CORPUS"/{streams/*,more-streams/*,faults/bodies}/*.{sse,json,ndjson,eventstream}; do
        [[ -f $body ]] || continue
        seed=$corpus/$(basename "$(dirname "$body")")-$(basename "$body")
        # The opening and the ending hold what is particular to a body.
        if (($(wc -c <"$body") > 4000)); then
            { head -c 2000 "$body" && tail -c 2000 "$body"; } >"$seed"
        else
            cat "$body" >"$seed"
        fi
    done
    gzip --stdout "$seed" >"$seed.gz"
fi
cp fuzz/seeds/* "$corpus"

# The crate has no unsafe code for a sanitizer to watch, and without one stable Rust will do.
CARGO_BUILD_BUILD_DIR=$CACHE/fuzz/target cargo fuzz run --sanitizer none --debug-assertions \
    --target-dir "$CACHE/fuzz/target" readers "$corpus" -- \
    -max_total_time="${1:-600}" -max_len=4096 -timeout=60 -print_final_stats=1
