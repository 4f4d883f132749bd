"""Runs the cases, and scores the report's main driver against what was put in."""

import asyncio
import json
import sys
from collections import Counter
from pathlib import Path

import blind_cases
import known_cases
from cause_case import Case

GROUPS = {
    "made beside the rules": known_cases.CASES,
    "made without a look at the rules": blind_cases.CASES,
}
AT_ONCE = {True: 12, False: 1}
FEWEST_MISSES = 3
# Advice that costs money or answers, and so does harm unless it is right.
COSTLY = {
    "queueing",
    "slow_decode",
    "overload",
    "shed",
    "prefill",
    "output_length",
    "reasoning",
}
# The advice for an overload, more replicas, also cures these.
CURED_AS_OVERLOAD = {"queueing", "slow_decode", "shed"}


async def named(case: Case, goodput: str, folder: Path) -> str | None:
    """The main driver, or None if the cause was too weak to make requests miss."""
    folder.mkdir(parents=True)
    files = await case.run(goodput, folder)
    report = await asyncio.create_subprocess_exec(
        goodput,
        "report",
        *files,
        *("--slo", case.slo, "--json"),
        stdout=asyncio.subprocess.PIPE,
    )
    default = json.loads((await report.communicate())[0])["classes"]["default"]
    diagnosis = default["diagnosis"]
    if default["miss"] < FEWEST_MISSES:
        print(f"too weak: {case.name}")
        return None
    if diagnosis["main_driver"] not in case.right:
        print(f"wrong: {case.name} ({folder.name}): {diagnosis['misses']}")
    return str(diagnosis["main_driver"])


def does_harm(case: Case, driver: str) -> bool:
    is_cured = driver == "overload" and case.right[0] in CURED_AS_OVERLOAD
    return driver not in case.right and driver in COSTLY and not is_cured


def show(results: list[tuple[Case, str]]) -> None:
    print("\n| Put in | Runs | Named |\n|---|---|---|")
    for cause in sorted({case.right[0] for case, _ in results}):
        names = Counter(driver for case, driver in results if case.right[0] == cause)
        listed = ", ".join(f"`{name}` {count}" for name, count in names.most_common())
        print(f"| `{cause}` | {names.total()} | {listed} |")


def score(title: str, results: list[tuple[Case, str]]) -> bool:
    right = sum(driver in case.right for case, driver in results)
    harmful = sum(does_harm(case, driver) for case, driver in results)
    print(f"{title}: {right} of {len(results)} right, {harmful} with harmful advice")
    return right >= 0.95 * len(results) > 0 and harmful <= 0.02 * len(results)


async def main(goodput: str, scratch: str, word: str = "") -> bool:
    everything: list[tuple[Case, str]] = []
    by_group: dict[str, list[tuple[Case, str]]] = {title: [] for title in GROUPS}
    cases = [(title, case) for title, group in GROUPS.items() for case in group]

    async def run(turn: asyncio.Semaphore, index: int) -> None:
        title, case = cases[index]
        async with turn:
            driver = await named(case, goodput, Path(scratch, str(index)))
        if driver is not None:
            everything.append((case, driver))
            by_group[title].append((case, driver))

    # Apart, since `sim` would take the processor from the mocks.
    for is_real_time, at_once in AT_ONCE.items():
        turn = asyncio.Semaphore(at_once)
        await asyncio.gather(
            *(
                run(turn, index)
                for index, (_, case) in enumerate(cases)
                if case.is_real_time == is_real_time and word in case.name
            )
        )
    show(everything)
    print()
    for title, results in by_group.items():
        score(title, results)
    return score("all", everything)


sys.exit(not asyncio.run(main(*sys.argv[1:])))
