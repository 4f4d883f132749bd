#!/usr/bin/env bash
# The dashboard against Grafana's own schema packages, which are TypeScript declarations.
source .ci/lib.sh
need_binaries
need_node

PACKAGES=(@grafana/schema@13.2.3 @grafana/grafana-foundation-sdk@0.0.21 typescript@5.9.3)

install_packages() {
    npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$1" "${PACKAGES[@]}"
}

tools=$CACHE/tools/grafana-$(echo "${PACKAGES[*]}" | sha256sum | cut -c 1-12)
install_once "$tools" install_packages
ln -s "$tools/node_modules" "$SCRATCH/node_modules"
cp .ci/checks/grafana/schema.ts "$SCRATCH"
"$GOODPUT" dashboard --config .ci/checks/fleet/slo.toml --selector job=api --group-by namespace \
    >"$SCRATCH/dashboard.json"
cd "$SCRATCH"

# As a literal of a declared type, the JSON may have no wrong value, missing key or unknown key.
fits_schema() {
    {
        echo 'import type { GoodputDashboard } from "./schema";'
        echo "export const dashboard: GoodputDashboard = $(cat);"
    } >dashboard.ts
    node_modules/.bin/tsc --noEmit --strict --skipLibCheck --target es2022 --module preserve dashboard.ts
}

fits_schema <dashboard.json
echo "the dashboard fits the schema"

for fault in 's/"bottom"/"below"/' 's/"legendFormat"/"legend"/' 's/"lineWidth"/"lineWidht"/' \
    's/"fixedColor"/"colour"/' 's/"showHeader"/"header"/' '/"schemaVersion"/d'; do
    if sed "$fault" dashboard.json | fits_schema >/dev/null; then
        fail "the schema did not notice the fault $fault"
    fi
done
echo "and six planted faults do not"
