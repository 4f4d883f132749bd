// Grafana's dashboard schema leaves a panel's options and queries open. This closes them with the
// schemas of the panels and of the Prometheus query.

import type { Dataquery } from "@grafana/grafana-foundation-sdk/prometheus";
import type * as grafana from "@grafana/schema";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

/** A type as JSON holds it: an enum's members become their strings. */
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

interface Override {
  matcher: grafana.MatcherConfig;
  properties: Array<
    | { id: "color"; value: grafana.FieldColor }
    | { id: "custom.lineStyle"; value: grafana.LineStyle }
    | { id: "mappings"; value: grafana.ValueMapping[] }
    | { id: "unit"; value: string }
  >;
}

interface PanelOf<Type, Options, Custom>
  extends Omit<grafana.Panel, "type" | "options" | "fieldConfig" | "targets"> {
  type: Type;
  options: Options;
  fieldConfig: {
    defaults: Omit<grafana.FieldConfig, "custom"> & { custom?: Custom };
    overrides: Override[];
  };
  targets: Array<Omit<Dataquery, "_implementsDataqueryVariant">>;
}

export type GoodputDashboard = Json<
  Omit<grafana.Dashboard, "panels"> & {
    panels: Array<
      | grafana.RowPanel
      | PanelOf<"stat", stat.Options, never>
      | PanelOf<"table", table.Options, never>
      | PanelOf<"timeseries", timeseries.Options, timeseries.FieldConfig>
    >;
  }
>;
