#!/usr/bin/env bash
# Soaks the gateway example with stalls, resets, cuts and hang-ups. Too long for every CI run.
# Usage: .ci/soak.sh [SECONDS]   (default 600; Linux)
source .ci/lib.sh

need_binaries
need_python
"$PYTHON" .ci/soak/soak.py "$EXAMPLES/gateway" "$SCRATCH" "${1:-600}"
