#!/usr/bin/env bash
# The gateway example between the official SDKs and a real llama-server.
source .ci/lib.sh

need_binaries
need_python
need_llama

llama_port=$(free_port)
spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 \
    --port "$llama_port" --ctx-size 2048 --parallel 4 --threads 1 --alias small --offline
llama_pid=$SPAWNED
wait_for_url "http://127.0.0.1:$llama_port/health"

# No limits: the machine's speed is not under test.
cat >"$SCRATCH/slo.toml" <<'TOML'
default_class = "chat"
class.chat.completion_only = true
class.whole.completion_only = true
TOML
gateway=127.0.0.1:$(free_port)
spawn "$SCRATCH/gateway.log" "$EXAMPLES/gateway" --listen "$gateway" \
    --upstream "http://127.0.0.1:$llama_port" --config "$SCRATCH/slo.toml" \
    --records "$SCRATCH/records.jsonl" --non-streamed-class whole
wait_for_url "http://$gateway/health"

NO_PROXY=127.0.0.1 "$PYTHON" -W ignore::DeprecationWarning .ci/checks/gateway/sdk_clients.py \
    "http://$gateway" "$SCRATCH/records.jsonl" "$llama_pid"
wait "$llama_pid" 2>/dev/null || true
