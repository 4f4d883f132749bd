#!/usr/bin/env bash
# Soaks `goodput proxy` with stalls, resets, cuts, hang-ups and reloads, and then drains it.
# Usage: bash .ci/slow-checks/soak.sh [SECONDS]   (default 600; Linux)
source .ci/lib.sh

need_binaries
need_python
"$PYTHON" -B .ci/slow-checks/soak/soak.py "$GOODPUT" "$SCRATCH" "${1:-600}"
