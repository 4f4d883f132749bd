# shellcheck shell=bash
#
# Runs the steps of .ci/run and .ci/slow. Source it after lib.sh, and set STEP_LIMIT to the longest
# that a step may take. A step that fails does not hold back the later ones; the summary names it.

summary=$SCRATCH/summary

# step NAME COMMAND...
step() {
    local name=$1 result=ok TIMEFORMAT='%0R %0U %0S' times wall user system
    shift
    # Turns a hang into a failure that names its step. Not at a terminal, where it would block Ctrl-C.
    [[ -t 0 ]] || set -- timeout --kill-after 30s "$STEP_LIMIT" "$@"
    echo "=== $name"
    { times=$({ time "$@" </dev/null >&3 2>&4 3>&- 4>&-; } 2>&1); } 3>&1 4>&2 || result=FAILED
    read -r wall user system <<<"${times##*$'\n'}"
    printf '%-6s %5d s %5d s of CPU  %s\n' "$result" "$wall" $((user + system)) "$name" |
        tee --append "$summary" | sed 's/^/=== /'
}

# skip NAME REASON
skip() {
    echo "skipped $1: $2" >>"$summary"
}

# run_checks SCRIPT...: each is a step, named after its file.
run_checks() {
    local script
    for script; do
        step "$(basename "$script" .sh)" bash "$script"
    done
}

# Prints the result of every step, and fails if any step did.
summarise() {
    local failures
    echo "=== summary, after $SECONDS s"
    cat "$summary"
    failures=$(grep --count '^FAILED' "$summary") || true
    ((failures == 0)) || fail "$failures of $(wc -l <"$summary") steps failed"
}
