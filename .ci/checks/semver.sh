#!/usr/bin/env bash
# Nothing that the last release made public is gone: an item of either library, a Cargo feature, or
# a flag of the command. .ci/released describes that release, so no git history is needed.
source .ci/lib.sh
source .ci/api.sh

# Each version reads the rustdoc JSON of a few compilers only: this one, that of the oldest
# supported Rust. Raise the two together, and run .ci/record-release.sh again.
tool=cargo-semver-checks@0.44.0

# The tool's own profile optimises every dependency, which takes far longer than it saves.
install_tool() {
    local dependencies='profile.dev.package."*"'
    CARGO_BUILD_BUILD_DIR=$SCRATCH/build CARGO_INCREMENTAL=0 nice cargo install --quiet --locked --debug \
        --config profile.dev.debug=false --config "$dependencies.opt-level=0" \
        --config "$dependencies.debug-assertions=false" --config "$dependencies.overflow-checks=false" \
        --root "$1" "$tool"
}

release=$(cut -c 1-7 .ci/released/commit)
broken=()

# keeps_lines NAME FILE: FILE has every line of .ci/released/NAME.
keeps_lines() {
    [[ -s .ci/released/$1 ]] || fail ".ci/released/$1 is missing or empty"
    LC_ALL=C comm -23 ".ci/released/$1" "$2" >"$SCRATCH/gone"
    if [[ -s $SCRATCH/gone ]]; then
        sed 's/^/gone: /' "$SCRATCH/gone" >&2
        broken+=("$1")
    else
        echo "ok: $1 keeps the $(wc -l <".ci/released/$1") lines of $release"
    fi
}

# The tool sees no manifest when it is given JSON, so the features are compared here.
list_features >"$SCRATCH/features"
keeps_lines features.txt "$SCRATCH/features"
# flags.sh holds the command to this listing.
keeps_lines flags.txt .ci/pinned/flags.txt

install_once "$CACHE/tools/$tool" install_tool
document_for_semver
for crate in "${LIBRARIES[@]//-/_}"; do
    gzip --decompress <".ci/released/$crate.json.gz" >"$SCRATCH/released.json"
    # The version number stays the same until the next release, so it cannot tell what is allowed.
    if nice "$CACHE/tools/$tool/bin/cargo-semver-checks" semver-checks --release-type minor \
        --baseline-rustdoc "$SCRATCH/released.json" --current-rustdoc "$RUSTDOC_JSON/$crate.json"; then
        echo "ok: $crate is compatible with $release"
    else
        broken+=("$crate")
    fi
done
((${#broken[@]} == 0)) || fail "not compatible with the release $release: ${broken[*]}"
