#!/usr/bin/env bash
# The hedging example ends with the JSON line that its docs promise, and meets its targets.
# shellcheck source=.ci/lib.sh
source .ci/lib.sh
need_binaries
need_python

"$EXAMPLES/hedging" | tee "$SCRATCH/hedging.txt"
tail -n 1 "$SCRATCH/hedging.txt" | "$PYTHON" -c '
import json, sys
figures = json.load(sys.stdin)
assert figures["hedged_p99_ms"] <= 0.25 * figures["plain_p99_ms"]
assert 0 < figures["extra_ratio"] <= 0.1
'
