# shellcheck shell=bash
# shellcheck disable=SC2034  # The variables set here are for the scripts that source this file.
#
# What every check starts with. Source it from the repository root.
#
#   CACHE           tools and builds that outlive the clone (default ~/.cache/goodput)
#   SCRATCH         a temporary folder, removed at exit
#   GOODPUT_CORPUS  the folder of recorded files (default ../shared); unset if there is none
#
# Each need_* function installs its tool on first use and sets the variables that name it.

set -euo pipefail

# The cache outlives commits, and rustc can crash on the incremental state of another one.
export CARGO_INCREMENTAL=0
export CACHE=${CACHE:-$HOME/.cache/goodput}
mkdir -p "$CACHE/tools"
SCRATCH=$(mktemp -d)

# claim_builds FOLDER: if another checkout last built in FOLDER, has our own crates built again.
# Cargo goes by the dates of files, so it would take that checkout's newer builds for this one's.
claim_builds() {
    [[ -f $1/checkout && $(<"$1/checkout") == "$PWD" ]] && return
    mkdir -p "$1"
    rm -rf "$1"/{,*/}debug/.fingerprint/{goodput,list-public-api}-*
    echo "$PWD" >"$1/checkout"
}

if [[ -z ${CARGO_BUILD_BUILD_DIR:-} ]]; then
    export CARGO_BUILD_BUILD_DIR=$CACHE/build
    claim_builds "$CARGO_BUILD_BUILD_DIR"
fi

if [[ -z ${GOODPUT_CORPUS:-} && -d ../shared ]]; then
    GOODPUT_CORPUS=$(realpath ../shared)
    export GOODPUT_CORPUS
fi

MODEL_NAME=HuggingFaceTB/SmolLM2-135M-Instruct
spawned_logs=()

# fail MESSAGE...
fail() {
    echo "error: $*" >&2
    exit 1
}

# spawn LOG COMMAND...: runs it in the background until this script exits, and sets SPAWNED to its id.
spawn() {
    local log=$1
    shift
    "$@" >"$log" 2>&1 </dev/null &
    SPAWNED=$!
    spawned_logs+=("$log")
}

# wait_until SECONDS COMMAND...: repeats it until it succeeds.
wait_until() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.2
    done
}

# wait_for_url URL [SECONDS]: until it answers with a success.
wait_for_url() {
    wait_until "${2:-180}" curl --silent --fail --noproxy '*' --max-time 10 --output /dev/null "$1"
}

# Prints an unused loopback port, below the range from which outgoing connections get theirs.
free_port() {
    local port
    while true; do
        port=$((20000 + SRANDOM % 12000))
        (: </dev/tcp/127.0.0.1/$port) 2>/dev/null || break
    done
    echo "$port"
}

end_spawned() {
    local deadline=$((SECONDS + 10)) running
    mapfile -t running < <(jobs -pr)
    ((${#running[@]})) || return 0
    kill "${running[@]}" 2>/dev/null || true
    while [[ -n $(jobs -pr) ]] && ((SECONDS < deadline)); do sleep 0.1; done
    mapfile -t running < <(jobs -pr)
    ((${#running[@]} == 0)) || kill -KILL "${running[@]}" 2>/dev/null || true
}

clean_up() {
    local status=$? log
    end_spawned
    if ((status != 0)); then
        for log in "${spawned_logs[@]}"; do
            echo "--- the end of $(basename "$log")" >&2
            tail -n 20 "$log" >&2 || true
        done
    fi
    rm -rf "$SCRATCH"
}
trap clean_up EXIT

# install_once FOLDER COMMAND...: runs COMMAND, with FOLDER as its last argument, unless it has
# succeeded before. Callers at the same time wait for the first; a broken-off install starts afresh.
install_once() {
    local folder=$1
    shift
    (
        flock 9
        if [[ ! -e $folder/.installed ]]; then
            echo "installing $(basename "$folder")" >&2
            rm -rf "$folder"
            "$@" "$folder" >&2 9>&-
            touch "$folder/.installed"
        fi
    ) 9>"$folder.lock"
}

apt_get() {
    DEBIAN_FRONTEND=noninteractive flock "$CACHE/tools/apt.lock" \
        apt-get -qq -o DPkg::Lock::Timeout=600 "$@" >&2
}

# need_program PROGRAM [DEBIAN_PACKAGE...]
need_program() {
    local program=$1
    shift
    command -v "$program" >/dev/null && return
    apt_get update
    apt_get install --yes --no-install-recommends "${@:-$program}"
}

# install_from_conda_forge SPEC... FOLDER
install_from_conda_forge() {
    command -v micromamba >/dev/null || fail "micromamba is needed to install $1"
    micromamba create --quiet --yes --channel conda-forge --prefix "${!#}" "${@:1:$#-1}"
}

# Sets GOODPUT, the command, and EXAMPLES, the folder of example binaries.
need_binaries() {
    cargo build --locked --bins --examples
    local target
    target=$(realpath "${CARGO_TARGET_DIR:-target}")
    GOODPUT=$target/debug/goodput
    EXAMPLES=$target/debug/examples
}

# unpack_package PACKAGE FOLDER: rather than install it, which would start it as a service.
unpack_package() {
    apt_get update
    (cd "$SCRATCH" && apt_get -o APT::Sandbox::User="$(id -un)" download "$1")
    dpkg-deb --extract "$SCRATCH/$1"_*.deb "$2"
}

install_haproxy() {
    unpack_package haproxy "$1"
    apt_get install --yes --no-install-recommends liblua5.3-0 libopentracing-c-wrapper0
}

# Sets HAPROXY and NGINX.
need_balancers() {
    install_once "$CACHE/tools/haproxy" install_haproxy
    install_once "$CACHE/tools/nginx" unpack_package nginx
    HAPROXY=$CACHE/tools/haproxy/usr/sbin/haproxy
    NGINX=$CACHE/tools/nginx/usr/sbin/nginx
}

# Sets PROMETHEUS and PROMTOOL.
need_prometheus() {
    install_once "$CACHE/tools/prometheus" unpack_package prometheus
    PROMETHEUS=$CACHE/tools/prometheus/usr/bin/prometheus
    PROMTOOL=$CACHE/tools/prometheus/usr/bin/promtool
}

install_python() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check --requirement .ci/requirements.txt
}

# Sets PYTHON, whose environment holds .ci/requirements.txt.
need_python() {
    local folder
    folder=$CACHE/tools/python-$(sha256sum .ci/requirements.txt | cut -c 1-12)
    install_once "$folder" install_python
    PYTHON=$folder/bin/python
}

need_node() {
    need_program node nodejs
    need_program npm
}

install_model() {
    need_python
    "$(dirname "$PYTHON")/hf" download --quiet --local-dir "$1" "$MODEL_NAME" \
        config.json generation_config.json model.safetensors tokenizer.json tokenizer_config.json
}

# Sets MODEL_FOLDER, which holds the files of MODEL_NAME.
need_model() {
    MODEL_FOLDER=$CACHE/tools/smollm2
    install_once "$MODEL_FOLDER" install_model
}

install_gguf() {
    local converter=${GOODPUT_CORPUS:-}/tools/to_gguf.py
    [[ -f $converter ]] || fail "set GOODPUT_GGUF to the GGUF file of a small chat model"
    need_python
    need_model
    mkdir "$1"
    "$PYTHON" "$converter" "$MODEL_FOLDER" "$SCRATCH/f16.gguf"
    "$CACHE/tools/llama/bin/llama-quantize" "$SCRATCH/f16.gguf" "$1/q8.gguf" Q8_0 \
        >"$SCRATCH/quantize.log" 2>&1 || fail "$(tail "$SCRATCH/quantize.log")"
}

# Sets LLAMA_SERVER, and GOODPUT_GGUF unless that names a model already.
need_llama() {
    install_once "$CACHE/tools/llama" install_from_conda_forge 'llama.cpp=*=cpu*'
    LLAMA_SERVER=$CACHE/tools/llama/bin/llama-server
    if [[ -z ${GOODPUT_GGUF:-} ]]; then
        install_once "$CACHE/tools/gguf" install_gguf
        GOODPUT_GGUF=$CACHE/tools/gguf/q8.gguf
    fi
    [[ -f $GOODPUT_GGUF ]] || fail "GOODPUT_GGUF names no file: $GOODPUT_GGUF"
    export GOODPUT_GGUF
}

# start_gateway RECORDS LLAMA_OPTION...: starts the gateway example before a real llama-server, with
# the config $SCRATCH/slo.toml. Sets GATEWAY, its URL, and LLAMA_PID.
start_gateway() {
    local records=$1 port
    shift
    need_binaries
    need_llama

    port=$(free_port)
    spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 \
        --port "$port" --threads 1 --alias small --offline "$@"
    LLAMA_PID=$SPAWNED
    wait_for_url "http://127.0.0.1:$port/health"

    # No limits: the machine's speed is not under test.
    cat >"$SCRATCH/slo.toml" <<'TOML'
default_class = "chat"
class.chat.completion_only = true
class.whole.completion_only = true
TOML
    GATEWAY=http://127.0.0.1:$(free_port)
    spawn "$SCRATCH/gateway.log" "$EXAMPLES/gateway" --listen "${GATEWAY#http://}" \
        --upstream "http://127.0.0.1:$port" --config "$SCRATCH/slo.toml" \
        --records "$records" --non-streamed-class whole
    wait_for_url "$GATEWAY/health"
}

# Sets OLDEST_RUST, the folder of the programs of the oldest Rust that Cargo.toml promises.
need_oldest_rust() {
    local version
    version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
    install_once "$CACHE/tools/rust-$version" install_from_conda_forge "rust=$version"
    OLDEST_RUST=$CACHE/tools/rust-$version/bin
}

# build_in NAME: keeps this script's builds apart from the workspace's, whose settings differ.
build_in() {
    export CARGO_TARGET_DIR=$CACHE/target-$1 CARGO_BUILD_BUILD_DIR=$CACHE/target-$1
    claim_builds "$CARGO_TARGET_DIR"
}

# need_engine_example NAME [BINARY]: lints and builds one binary of examples/NAME, and sets
# ENGINE_EXAMPLE to it.
need_engine_example() {
    local manifest=examples/$1/Cargo.toml binary=${2:-goodput-example-$1}
    build_in "$1"
    cargo fmt --check --manifest-path "$manifest"
    # Clippy as the compiler: `cargo clippy` would go through every dependency a second time.
    RUSTC_WORKSPACE_WRAPPER=clippy-driver cargo rustc --manifest-path "$manifest" \
        --bin "$binary" -- -D warnings
    ENGINE_EXAMPLE=$CARGO_TARGET_DIR/debug/$binary
}

# expect WHAT FILTER FILE: the jq FILTER is true of the array of FILE's JSON values, less the lines
# of a record log that are only notes.
expect() {
    need_program jq
    jq --slurp --exit-status "del(.[] | objects | select(.log_note and .verdict == null)) | $2" "$3" >/dev/null || {
        cat "$3" >&2
        fail "not so: $1"
    }
    echo "ok: $1"
}

# compare_with_pin NAME: standard input equals .ci/pinned/NAME, or replaces it if REPIN is set.
compare_with_pin() {
    if [[ -n ${REPIN:-} ]]; then
        cat >".ci/pinned/$1"
    else
        diff --unified ".ci/pinned/$1" - ||
            fail "$1 has changed. Review the difference, note any break in CHANGELOG.md, and run .ci/repin.sh"
    fi
    echo "ok: $1 ($(wc -l <".ci/pinned/$1") lines)"
}
