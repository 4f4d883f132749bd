"""Reads a record log while it is being written."""

import json
import time
from pathlib import Path
from typing import Any


def record_of(log: Path, name: str) -> dict[str, Any]:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        for line in log.read_text().split("\n")[:-1]:
            record: dict[str, Any] = json.loads(line)
            if record.get("id") == name and "outcome" in record:
                return record
        time.sleep(0.05)
    raise AssertionError(f"no record of {name} came")
