#!/usr/bin/env bash
# The top-level modules of each crate import one way.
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

circles src/lib.rs cli/src/main.rs tail/src/lib.rs
