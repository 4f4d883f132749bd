#!/usr/bin/env bash
# Rewrites the listings in .ci/pinned after a deliberate change to the public API or the flags.
set -euo pipefail
cd "$(dirname "$0")/.."
export REPIN=1
bash .ci/checks/public-api.sh
bash .ci/checks/flags.sh
