#!/usr/bin/env bash
# Puts in each cause of misses alone, in `sim` and through mock servers, and prints what the report
# named for what. The mocks run in real time, so it needs a quiet machine.
# Usage: [GOODPUT=BINARY] bash .ci/slow-checks/causes.sh [WORD]   (only the cases that have the word)
source .ci/lib.sh

[[ -n ${GOODPUT:-} ]] || need_binaries
need_python
"$PYTHON" -B .ci/slow-checks/causes/score_causes.py "$GOODPUT" "${KEEP:-$SCRATCH}" "$@"
