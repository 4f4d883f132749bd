#!/usr/bin/env bash
# Soaks `goodput proxy` with stalls, resets, cuts, hang-ups and reloads, and then drains it.
# Too long for every CI run. Usage: .ci/soak.sh [SECONDS]   (default 600; Linux)
source .ci/lib.sh

need_binaries
need_python
"$PYTHON" -B .ci/soak/soak.py "$GOODPUT" "$SCRATCH" "${1:-600}"
