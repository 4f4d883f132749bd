#!/usr/bin/env bash
# The recipe in docs/gate.md, as it is written there, against simulated servers: it passes a build
# that has not changed, and stops one that is slower.
source .ci/lib.sh
need_binaries

awk '/^## / { is_here = /A pipeline/ } /^```/ { is_shell = /sh/; next } is_here && is_shell' \
    docs/gate.md >"$SCRATCH/recipe.sh"
grep --quiet 'goodput gate' "$SCRATCH/recipe.sh" || fail "docs/gate.md has no recipe"
PATH=$(dirname "$GOODPUT"):$PATH
cd "$SCRATCH"

# serve DECODE_TIME: starts a server, and sets URL.
serve() {
    URL=http://127.0.0.1:$(free_port)
    spawn "server-$1.log" goodput sim --listen "${URL#http://}" --decode-base "$1" --decode-per-sequence 0ms
    wait_for_url "$URL/metrics"
}

# expect_status STATUS URL: runs the recipe with that server as the candidate.
expect_status() {
    local status=0
    STABLE_URL=$stable CANDIDATE_URL=$2 RATE=10 DURATION=20s bash recipe.sh >output.txt || status=$?
    ((status == $1)) || fail "the recipe ended with $status, not $1: $(cat output.txt)"
    echo "ok: $(head -n 1 gate.md)"
}

serve 10ms
stable=$URL
expect_status 0 "$stable"
serve 15ms
expect_status 1 "$URL"
