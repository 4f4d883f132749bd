#!/usr/bin/env bash
# Runs each script language's linter and type checker on every script in the repository.
source .ci/lib.sh

# list ARRAY PATTERN...
list() {
    mapfile -d '' "$1" < <(git ls-files -z --cached --others --exclude-standard -- "${@:2}")
}

declare -a shell python
list shell '*.sh' .ci/run .ci/slow
list python '*.py'

need_program shellcheck
shellcheck --external-sources "${shell[@]}"

if ((${#python[@]})); then
    need_python
    "$PYTHON" -m ruff check --no-cache "${python[@]}"
    "$PYTHON" -m ruff format --no-cache --check "${python[@]}"
    "$PYTHON" -m mypy --strict --cache-dir "$CACHE/mypy" "${python[@]}"
fi
