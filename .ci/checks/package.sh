#!/usr/bin/env bash
# What a user gets: the package's files, and new projects outside the checkout that depend on the
# package or on a git URL, with no lock file of ours.
source .ci/lib.sh

repository=$PWD
build_in outside
export CARGO_PROFILE_DEV_DEBUG=false

# A fixed place, since cargo would keep a further build for each new path.
outside=$CACHE/outside
exec 8>"$outside.lock"
flock 8
rm -rf "$outside"
mkdir -p "$outside"/{package,git,project/src}
# Cargo can take its build of an earlier commit at the same git URL for fresh. Only the builds of
# other crates may be used again.
cargo clean --quiet --package goodput --package goodput-cli

check_package_files() {
    local needed='Cargo\.(toml|toml\.orig|lock)|\.cargo_vcs_info\.json|README\.md|LICENSE-(MIT|APACHE)'
    needed+='|src/.*\.(rs|md)|docs/[^/]*\.md|examples/quickstart\.rs'
    (cd "$outside/package" && find . -type f -printf '%P\n') >"$SCRATCH/files"
    if grep -vxE "$needed" "$SCRATCH/files"; then
        fail "the package holds the files above, which no user needs"
    fi
    for file in README.md LICENSE-MIT LICENSE-APACHE; do
        grep -qx "$file" "$SCRATCH/files" || fail "the package lacks $file"
    done
    grep -qxF '[package.metadata.docs.rs]' "$outside/package/Cargo.toml" ||
        fail "the package lacks its docs.rs metadata"
    echo "ok: the package holds $(wc -l <"$SCRATCH/files") files, all needed"
}

# check_project SOURCE METRICS_VERSION EXPORTER_VERSION
check_project() (
    cd "$outside/project"
    rm -f Cargo.lock
    cat >Cargo.toml <<TOML
[package]
name = "project"
edition = "2024"

[workspace]

[dependencies]
goodput = { $1 }
futures-executor = "0.3"
futures-util = "0.3"
metrics = "$2"
metrics-exporter-prometheus = { version = "$3", default-features = false }

[[bin]]
name = "readme"
path = "src/readme.rs"

[[bin]]
name = "own-exporter"
path = "src/own_exporter.rs"
TOML
    nice cargo run --quiet --bin readme --features goodput/prometheus >"$SCRATCH/output"
    grep -qxE 'llm_requests_total\{.*outcome="completed".*\} 1' "$SCRATCH/output" ||
        fail "the README's program printed no page that counts its request"
    nice cargo run --quiet --bin own-exporter >"$SCRATCH/page"
    for line in \
        'own_total 1' \
        'llm_slo_requests_total\{.*verdict="good".*\} 1' \
        'llm_slo_requests_total\{.*verdict="miss".*\} 1' \
        'llm_ttft_seconds_bucket\{.*le="0.777"\} 1'; do
        grep -qxE "$line" "$SCRATCH/page" || fail "no line like $line in: $(cat "$SCRATCH/page")"
    done
    echo "ok: the README's program and a stock exporter, on metrics $2, with goodput from ${1%% *}"
)

cargo package --quiet --locked --package goodput --allow-dirty --no-verify
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
# The archive's dates are fixed, so without --touch cargo would take an earlier build for fresh.
tar --extract --touch --strip-components 1 --directory "$outside/package" \
    --file "$CARGO_TARGET_DIR/package/goodput-$version.crate"
check_package_files

# A repository of the files as they are now, committed or not.
git init --quiet --bare "$outside/git"
snapshot() { git --git-dir "$outside/git" --work-tree "$repository" "$@"; }
snapshot add --all
snapshot -c user.name=ci -c user.email=ci@localhost -c commit.gpgsign=false commit --quiet --message snapshot
url=file://$outside/git

awk '/^```/ && inside { exit } inside { print } /^```rust/ { inside = 1 }' README.md >"$outside/project/src/readme.rs"
grep -q 'fn main' "$outside/project/src/readme.rs" || fail "the README's first Rust block is no whole program"
cp .ci/checks/package/own_exporter.rs "$outside/project/src"

for source in "path = \"$outside/package\"" "git = \"$url\""; do
    check_project "$source" 0.24 0.18
    check_project "$source" 0.25 0.19
done

cd "$SCRATCH"
nice cargo install --quiet --debug --locked --root "$SCRATCH" --git "$url" goodput-cli
[[ $(bin/goodput --version) == "goodput $version" ]] || fail "the installed command has another version"
bin/goodput sim --rate 2 --duration 30s --seed 1 --out records.jsonl >/dev/null
bin/goodput report records.jsonl --slo ttft=1s --json >report.json
expect "the command installs from the git URL, and reports on a simulated run" \
    '[.[0] | .. | .good? | numbers] | max > 0' report.json
