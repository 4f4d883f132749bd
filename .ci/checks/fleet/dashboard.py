"""Reads a dashboard's queries, and fills in their variables as Grafana does."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from http_api import Prometheus

# What is chosen in each menu. A menu that is not named stands at "All".
Choice = dict[str, list[str]]


@dataclass
class Query:
    panel: str
    legend: str
    text: str
    instant: bool


class Dashboard:
    def __init__(self, path: Path) -> None:
        model = json.loads(path.read_text(encoding="utf-8"))
        self.panels = model["panels"]
        self.variables = {v["name"]: v for v in model["templating"]["list"]}

    def fill(self, text: str, choice: Choice, interval: str) -> str:
        def chosen(match: re.Match[str]) -> str:
            if match[1] not in choice:
                return str(self.variables[match[1]]["allValue"])
            special = r"[\\^$*+?.()|\[\]{}/]"
            escaped = [re.sub(special, r"\\\g<0>", v) for v in choice[match[1]]]
            return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"

        text = text.replace("$__rate_interval", interval)
        return re.sub(r"\$\{(\w+):regex\}", chosen, text)

    def queries(self, choice: Choice, interval: str) -> Iterator[Query]:
        for panel in self.panels:
            for target in panel.get("targets", []):
                text = self.fill(target["expr"], choice, interval)
                legend, instant = target["legendFormat"], target["instant"]
                yield Query(panel["title"], legend, text, instant)

    def menu(self, name: str, prometheus: Prometheus) -> list[str]:
        call = re.fullmatch(
            r"label_values\((.+), (\w+)\)", self.variables[name]["query"]
        )
        assert call, f"the variable {name} has no query"
        values = prometheus.get(f"label/{call[2]}/values", **{"match[]": call[1]})
        return [v for v in values if re.search(self.variables[name]["regex"][1:-1], v)]
