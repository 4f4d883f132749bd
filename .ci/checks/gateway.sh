#!/usr/bin/env bash
# The gateway example between the official SDKs and a real llama-server.
source .ci/lib.sh

need_python
start_gateway "$SCRATCH/records.jsonl" --ctx-size 2048 --parallel 4

NO_PROXY=127.0.0.1 "$PYTHON" -W ignore::DeprecationWarning .ci/checks/gateway/sdk_clients.py \
    "$GATEWAY" "$SCRATCH/records.jsonl" "$LLAMA_PID"
wait "$LLAMA_PID" 2>/dev/null || true
