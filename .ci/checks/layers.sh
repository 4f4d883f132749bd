#!/usr/bin/env bash
# The top-level modules of each crate import one way. So do the modules inside `live`, which leaves
# no room for a circle of files between the monitor and the request.
source .ci/lib.sh

circles() { python3 .ci/checks/layers/circles.py "$@"; }

# The check is tried first, on a crate whose `high` uses `low`, and whose `low` holds the given code.
with_low() {
    mkdir -p "$SCRATCH/low"
    echo 'mod high; mod low; pub use high::{Slo, inner::Limit as Edge};' >"$SCRATCH/lib.rs"
    echo 'use crate::low::Unit;' >"$SCRATCH/high.rs"
    echo "$1" >"$SCRATCH/low/mod.rs"
    circles "$SCRATCH/lib.rs"
}
for code in \
    'use crate::high::Slo;' \
    'use crate::Slo;' \
    'use crate::{low::{A, B}, Edge};' \
    'use super::Slo;' \
    'mod inner { fn f() { super::super::high::f() } }' \
    "fn f<'a>(_: &'a str) { g('\"', crate::Slo::new(), '\"') }"; do
    [[ $(with_low "$code") == *'a circle'* ]] || fail "the circle in this went unseen: $code"
done
for code in \
    '/// See [crate::Slo].' \
    'const A: &str = r#"" crate::Slo"#; /* crate::Slo */' \
    'mod tests { use super::*; use super::Slo; }'; do
    with_low "$code" >/dev/null || fail "this has no circle: $code"
done

# Then on a crate whose monitor uses its request, and one of whose request's files holds the code.
with_request() {
    local src=$SCRATCH/nested
    mkdir -p "$src"/live/{monitor,request}
    echo 'mod live; pub use live::{monitor::Monitor, request::Tracker, Core};' >"$src/lib.rs"
    echo 'mod monitor; mod request; pub use monitor::core::Core;' >"$src/live/mod.rs"
    echo 'use crate::Tracker;' >"$src/live/monitor/core.rs"
    echo "$1" >"$src/live/request/settle.rs"
    circles "$src/lib.rs:live"
}
for code in \
    'use crate::live::monitor::core::Core;' \
    'use super::super::monitor::Monitor;' \
    'use super::super::Core;' \
    'use crate::Monitor;' \
    'use crate::Core;'; do
    [[ $(with_request "$code") == *'a circle'* ]] || fail "the circle in this went unseen: $code"
done
with_request 'use crate::Tracker; use super::*;' >/dev/null || fail "a request may use its own files"

circles src/lib.rs src/lib.rs:live cli/src/main.rs tail/src/lib.rs
