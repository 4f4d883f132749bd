"""One run with a known cause of misses."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Case:
    # What was put in, as `diagnosis.main_driver` should name it. The first name is the cause's own.
    right: tuple[str, ...]
    name: str
    # The limits, as for --slo.
    slo: str
    # Given the command and an empty folder, it makes the run and gives its record files.
    run: Callable[[str, Path], Awaitable[list[Path]]]
    # Whether it mostly sleeps, so that many can run at once.
    is_real_time: bool
