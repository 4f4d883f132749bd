#!/usr/bin/env bash
# A newcomer's first command and the default build stay light, and no test, benchmark, example or
# sample is left unbuilt. No link of the manual leads out of the package.
source .ci/lib.sh

most_crates=80
need_program jq

# Cargo reports each crate that the example needs, whether it is built now or was built before.
cargo build --quiet --locked -p goodput --example quickstart --message-format json \
    >"$SCRATCH/built.json"
crates=$(jq --slurp 'map(select(.reason == "compiler-artifact").package_id) | unique | length' "$SCRATCH/built.json")
((crates > 0 && crates <= most_crates)) ||
    fail "the quickstart builds $crates crates, over $most_crates: move a dev-dependency to dev/Cargo.toml"
echo "ok: the quickstart builds $crates crates"

cargo tree --locked --package goodput --edges normal --prefix none >"$SCRATCH/dependencies"
if grep -E '^(tokio|hyper|http|serde_json|toml|metrics-exporter-prometheus) ' "$SCRATCH/dependencies"; then
    fail "the default build depends on the crates above"
fi
echo "ok: the default build has no runtime, HTTP stack or file format"

# Cargo does not find these by itself, since they are outside the package that builds them.
cargo metadata --locked --no-deps --format-version 1 |
    jq --raw-output '.packages[].targets[].src_path' | xargs -d '\n' realpath --relative-to . >"$SCRATCH/targets"
shopt -s nullglob
for file in {tests,benches,examples}/{*.rs,*/main.rs}; do
    grep -qxF "$file" "$SCRATCH/targets" || fail "$file is never built: add it to dev/Cargo.toml"
done
echo "ok: every test, benchmark and example is a target"

for page in $(git grep --untracked -lE '^```rust' -- README.md 'docs/*.md' 'src/*.md'); do
    git grep --untracked -qF "../$page\"" -- dev/manual.rs tail/src/lib.rs ||
        fail "the samples in $page are never compiled: add it to dev/manual.rs"
done
echo "ok: every page with a Rust sample is compiled"

# Cargo packs no folder that is a crate of its own, so a page names such a file and does not link to it.
cargo package --list --locked --allow-dirty --package goodput >"$SCRATCH/packed"
while read -r page; do
    while read -r link; do
        target=$(realpath --canonicalize-missing --relative-to . "$(dirname "$page")/$link")
        grep -qE "^$target(/|$)" "$SCRATCH/packed" || fail "$page links to $target, which the package lacks"
    done < <(grep -oP '\]\(\K(?!https://)[^)#]+' "$page")
done < <(grep -xE '(docs/)?[^/]+\.md' "$SCRATCH/packed")
echo "ok: the package holds every file that its pages link to"
