#!/usr/bin/env bash
# Four turns of the agent of examples/rig on a real llama-server: healthy, cancelled, frozen and
# killed. The tool's file is a pipe, so this script decides when the tool returns, and with what.
source .ci/lib.sh
source .ci/service.sh

check_added_lines examples/rig/src/main.rs 20
need_llama
need_engine_example rig

port=$(free_port)
spawn "$SCRATCH/llama.log" "$LLAMA_SERVER" --model "$GOODPUT_GGUF" --host 127.0.0.1 --port "$port" \
    --ctx-size 1024 --parallel 1 --threads 1 --offline --chat-template-file examples/rig/tools.jinja
llama=$SPAWNED
wait_for_url "http://127.0.0.1:$port/health"
export NO_PROXY=127.0.0.1
mkfifo "$SCRATCH/reports"

# begin_turn NAME SECONDS SKY: starts a turn whose tool takes SECONDS to report SKY, and returns
# when the answer has begun. Sets agent, its process, and output, the file of what it prints.
begin_turn() {
    output=$SCRATCH/$1
    spawn "$output" "$ENGINE_EXAMPLE" "$SCRATCH/reports" "What is the weather in Paris?" \
        "http://127.0.0.1:$port/v1"
    agent=$SPAWNED
    # The pipe opens only when the tool reads it.
    timeout 60 bash -c "{ sleep $2; cat; } >'$SCRATCH/reports'" <<<"Paris: $3" ||
        fail "the tool did not run"
    wait_until 60 grep -q '^It is' "$output"
}

# expect_line KIND WHAT FILTER: the turn prints one line of that KIND, and FILTER is true of it.
expect_line() {
    wait_until 120 grep -q "^$1: .*}$" "$output"
    sed -n "s/^$1: //p" "$output" | tee "$output.json"
    expect "$2" "length == 1 and (.[0] | $3)" "$output.json"
}

# The model repeats this until it runs out of tokens, which leaves time to act in mid-answer.
endless=$(printf 'very %.0s' {1..20})

begin_turn healthy 6 foggy
expect_line record "a turn is good, though its tool takes longer than the limit of 5 s on a gap" '
    .outcome == "completed" and .verdict == "good"
    and .pauses == ["weather"] and .stages_ms.weather >= 6000 and .ttlt_ms > .ttft_ms + 6000'
wait "$agent"
grep -q 'foggy in Paris' "$output" || fail "the tool's report is not in the answer"

begin_turn cancelled 0 "$endless"
kill -INT "$agent"
expect_line record "a turn that its user leaves is a miss" '
    .outcome == "cancelled" and .verdict == "miss" and .failed == ["completion"]'

begin_turn frozen 0 "$endless"
kill -STOP "$llama"
expect_line late "a turn is a miss while its server is frozen" '.failed == ["max_gap"]'
! grep -q '^record: ' "$output" || fail "the frozen turn has ended"
kill -CONT "$llama"
expect_line record "it stays a miss when the server thaws and finishes it" '
    .outcome == "completed" and .verdict == "miss" and .failed == ["max_gap"]'

begin_turn killed 0 "$endless"
kill -KILL "$llama"
wait "$llama" 2>/dev/null || true
expect_line record "a turn whose server is killed is a miss" '
    .outcome == "failed" and .verdict == "miss" and .failed == ["completion"]'
