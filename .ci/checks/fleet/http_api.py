"""A client of Prometheus's HTTP API."""

import json
import time
from dataclasses import dataclass
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener


@dataclass
class Prometheus:
    address: str

    def get(self, path: str, **parameters: str | float) -> Any:
        url = f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}"
        try:
            with build_opener(ProxyHandler({})).open(url, timeout=60) as reply:
                return json.load(reply)["data"]
        except HTTPError as error:
            raise SystemExit(f"{parameters}: {error.read().decode()}") from error

    def values(self, query: str, at: float) -> list[float]:
        found = self.get("query", query=query, time=at)["result"]
        return [float(series["value"][1]) for series in found]

    def history(self, query: str, start: float, end: float) -> list[float]:
        found = self.get("query_range", query=query, start=start, end=end, step=5)
        return [float(v) for series in found["result"] for _, v in series["values"]]

    def wait_for(self, query: str) -> float:
        """Returns the first time at which the query has a result."""
        deadline = time.time() + 120
        while (now := time.time()) < deadline:
            if self.values(query, now):
                return now
            time.sleep(0.25)
        raise SystemExit(f"gave up waiting for: {query}")
