#!/usr/bin/env bash
# What a user gets outside the checkout, from the packages and from a git URL: the packages' files,
# new projects that depend on the library with no lock file of ours, and the command, also as a static
# binary.
source .ci/lib.sh

repository=$PWD
build_in outside
export CARGO_PROFILE_DEV_DEBUG=false

# A fixed place, since cargo would keep a further build for each new path.
outside=$CACHE/outside
exec 8>"$outside.lock"
flock 8
rm -rf "$outside"
mkdir -p "$outside"/{goodput,goodput-tail,goodput-cli,git,project/src}
# Cargo can take its build of an earlier commit at the same git URL for fresh. Only the builds of
# other crates may be used again.
cargo clean --quiet --package goodput --package goodput-tail --package goodput-cli

# check_package_files PACKAGE PATTERN: it holds what every package needs, and only PATTERN besides.
check_package_files() {
    local needed='Cargo\.(toml|toml\.orig|lock)|\.cargo_vcs_info\.json|README\.md|LICENSE-(MIT|APACHE)'
    (cd "$outside/$1" && find . -type f -printf '%P\n') >"$SCRATCH/files"
    if grep -vxE "$needed|$2" "$SCRATCH/files"; then
        fail "$1 holds the files above, which no user needs"
    fi
    for file in README.md LICENSE-MIT LICENSE-APACHE; do
        grep -qx "$file" "$SCRATCH/files" || fail "$1 lacks $file"
    done
    echo "ok: $1 holds $(wc -l <"$SCRATCH/files") files, all needed"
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
    cargo run --quiet --bin readme --features goodput/prometheus >"$SCRATCH/output"
    grep -qxE 'llm_requests_total\{.*outcome="completed".*\} 1' "$SCRATCH/output" ||
        fail "the README's program printed no page that counts its request"
    cargo run --quiet --bin own-exporter >"$SCRATCH/page"
    for line in \
        'own_total 1' \
        'llm_slo_requests_total\{.*verdict="good".*\} 1' \
        'llm_slo_requests_total\{.*verdict="miss".*\} 1' \
        'llm_ttft_seconds_bucket\{.*le="0.777"\} 1'; do
        grep -qxE "$line" "$SCRATCH/page" || fail "no line like $line in: $(cat "$SCRATCH/page")"
    done
    echo "ok: the README's program and a stock exporter, on metrics $2, with goodput from ${1%% *}"
)

# check_command PROGRAM ORIGIN
check_command() {
    local goodput=$1 addresses
    [[ $("$goodput" --version) == "goodput $version" ]] || fail "the command from $2 has another version"
    "$goodput" sim --rate 2 --duration 30s --seed 1 --out records.jsonl >/dev/null
    "$goodput" report records.jsonl --slo ttft=1s --json >report.json
    expect "the command from $2 reports on a simulated run" \
        '[.[0] | .. | .good? | numbers] | max > 0' report.json

    mapfile -t addresses < <(for _ in {1..9}; do echo "127.0.0.1:$(free_port)"; done | awk '!seen[$0]++')
    local server=${addresses[0]} proxy=${addresses[1]} admin=${addresses[2]}
    spawn "$SCRATCH/server.log" "$goodput" sim --listen "$server"
    spawn "$SCRATCH/proxy.log" "$goodput" proxy --upstream "http://$server" --listen "$proxy" \
        --admin-listen "$admin"
    wait_for_url "http://$proxy/v1/models"
    curl --silent --show-error --fail --noproxy '*' --max-time 120 "http://$proxy/v1/chat/completions" \
        --json '{"messages": [{"role": "user", "content": "Hi"}], "stream": true, "max_tokens": 5}' |
        sed -n 's/^data: {/{/p' >chunks.json
    expect "its proxy passes on a stream of 5 tokens" \
        'map(select(.choices[0].delta.content | length > 0)) | length == 5' chunks.json
    wait_until 60 page_has "$admin" 'llm_requests_total\{.*outcome="completed".*\} 1'
    wait_until 60 page_has "$admin" 'llm_output_tokens_total\{.*\} 5'
    echo "ok: its proxy counts the request and the tokens on its metrics page"
    end_spawned
}

# page_has ADDRESS LINE
page_has() {
    curl --silent --fail --noproxy '*' --max-time 10 "http://$1/metrics" | grep -xE "$2" >/dev/null
}

cargo package --quiet --locked --workspace --exclude goodput-dev --allow-dirty --no-verify
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
for package in goodput goodput-tail goodput-cli; do
    # The archive's dates are fixed, so without --touch cargo would take an earlier build for fresh.
    tar --extract --touch --strip-components 1 --directory "$outside/$package" \
        --file "$CARGO_TARGET_DIR/package/$package-$version.crate"
done
check_package_files goodput 'src/.*\.(rs|md)|docs/.*|examples/([a-z]*\.rs|fleet/.*)|[A-Z]*\.md'
check_package_files goodput-tail 'src/.*\.rs'
check_package_files goodput-cli 'src/.*\.(rs|css)'
for library in goodput goodput-tail; do
    grep -qxF '[package.metadata.docs.rs]' "$outside/$library/Cargo.toml" ||
        fail "$library lacks its docs.rs metadata"
done
if grep -P '\]\((?!https://)' "$outside"/goodput-{tail,cli}/README.md; then
    fail "the links above lead nowhere, since those packages hold no other page"
fi

# A repository of the files as they are now, committed or not.
git init --quiet --bare "$outside/git"
snapshot() { git --git-dir "$outside/git" --work-tree "$repository" "$@"; }
snapshot add --all
snapshot -c user.name=ci -c user.email=ci@localhost -c commit.gpgsign=false commit --quiet --message snapshot
url=file://$outside/git

awk '/^```/ && inside { exit } inside { print } /^```rust/ { inside = 1 }' README.md >"$outside/project/src/readme.rs"
grep -q 'fn main' "$outside/project/src/readme.rs" || fail "the README's first Rust block is no whole program"
cp .ci/slow-checks/package/own_exporter.rs "$outside/project/src"

for source in "path = \"$outside/goodput\"" "git = \"$url\""; do
    check_project "$source" 0.24 0.18
    check_project "$source" 0.25 0.19
done

cd "$SCRATCH"
cargo install --quiet --debug --locked --root "$SCRATCH" --git "$url" goodput-cli
check_command bin/goodput "the git URL"

# The package's lock file names the same dependencies, so only our own crates are built again.
# The patches stand in for the registry, from which a user's cargo would take the two libraries.
cargo build --quiet --manifest-path "$outside/goodput-cli/Cargo.toml" \
    --config "patch.crates-io.goodput.path='$outside/goodput'" \
    --config "patch.crates-io.goodput-tail.path='$outside/goodput-tail'"
check_command "$CARGO_TARGET_DIR/debug/goodput" "its package"

# As docs/proxy.md says, but without optimisation.
host=$(rustc --print host-tuple)
RUSTFLAGS='-C target-feature=+crt-static' cargo build --quiet --locked \
    --manifest-path "$repository/cli/Cargo.toml" --target "$host"
static=$CARGO_TARGET_DIR/$host/debug/goodput
[[ $(ldd "$static" 2>&1) =~ statically|"not a dynamic" ]] || fail "the static binary needs libraries"
check_command "$static" "a static build"
