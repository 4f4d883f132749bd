#!/usr/bin/env bash
# record-release.sh [COMMIT]: rewrites .ci/released, which checks/semver.sh compares against, from
# a released commit. With no argument, it describes the same commit again.
cd "$(dirname "$0")/.." || exit
source .ci/lib.sh
source .ci/api.sh

released=$PWD/.ci/released
wanted=${1:-$(<"$released/commit")}
commit=$(git rev-parse --verify --quiet "$wanted^{commit}") ||
    fail "this checkout lacks the commit $wanted: fetch its history"

mkdir "$SCRATCH"/{source,released}
git archive "$commit" | tar --extract --touch --directory "$SCRATCH/source"
# Both sides of the comparison must be documented by the same compiler, which is today's oldest.
sed -i "s/^rust-version = .*/$(grep '^rust-version = ' Cargo.toml)/" "$SCRATCH/source/Cargo.toml"
cd "$SCRATCH/source"

echo "$commit" >../released/commit
cp .ci/pinned/flags.txt ../released
list_features >../released/features.txt
document_for_semver
for crate in "${LIBRARIES[@]//-/_}"; do
    # The comparison needs no prose, and no path outside the repository.
    jq --compact-output --sort-keys '.index[] |= (.docs = null | .links = {}
        | if .span.filename // "" | startswith("/") then .span = null else . end)' \
        "$RUSTDOC_JSON/$crate.json" | gzip --best --no-name >"../released/$crate.json.gz"
done

rm -rf "$released"
mv ../released "$released"
