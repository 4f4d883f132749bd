#!/usr/bin/env bash
# `goodput proxy` with no config and no option but its addresses and its log: whether a client can
# tell that it is there, and whether a real server's verdicts are earned.
source .ci/lib.sh

need_binaries
need_python
need_llama
export NO_PROXY=127.0.0.1,localhost

# start_proxy NAME UPSTREAM_PORT: sets PROXY_PORT.
start_proxy() {
    PROXY_PORT=$(free_port)
    spawn "$SCRATCH/$1-proxy.log" "$GOODPUT" proxy --upstream "http://127.0.0.1:$2" \
        --listen "$PROXY_PORT" --admin-listen 0 --records "$SCRATCH/$1.jsonl"
    wait_for_url "http://127.0.0.1:$PROXY_PORT/health"
}

port=$(free_port)
spawn "$SCRATCH/uvicorn.log" "$PYTHON" -B -m uvicorn --app-dir .ci/checks/proxy uvicorn_app:app \
    --port "$port" --timeout-keep-alive 1 --lifespan off --log-level warning
start_proxy uvicorn "$port"
"$PYTHON" -B .ci/checks/proxy/differential.py uvicorn "$port" "$PROXY_PORT" "$SCRATCH/uvicorn.jsonl"

port=$(free_port)
spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 --port "$port" \
    --ctx-size 2048 --parallel 1 --threads 1 --alias small --offline --api-key right \
    --embeddings --pooling mean --chat-template-file examples/rig/tools.jinja
llama=$SPAWNED
start_proxy llama "$port"
"$PYTHON" -B .ci/checks/proxy/differential.py llama "$port" "$PROXY_PORT" "$SCRATCH/llama.jsonl"

start_proxy sdks "$port"
"$PYTHON" -B -W ignore::DeprecationWarning .ci/checks/proxy/earned.py \
    "http://127.0.0.1:$PROXY_PORT" "$SCRATCH/sdks.jsonl" "$llama"
