"""Fails if the top-level modules of a crate import each other in a circle.

Usage: circles.py ROOT_FILE...   (such as src/lib.rs)

It reads every path that starts with `crate` or `super`, in `use` items and in code. A name that the
root re-exports counts for the module that it comes from. Comments and strings are not read.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

TOKEN = re.compile(
    r"""
      (?P<skip> //[^\n]* | /\*.*?\*/
              | \b[bc]?r(?P<fence>\#*)".*?"(?P=fence) | "(?:\\.|[^"\\])*"
              | '(?:\\.[^']*|[^'\\])' )
    | (?:r\#)?(?P<word> \w+ | :: | \S )
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Mention:
    """A path in the source, the module that it stands in, and the name that a `use` gives it."""

    module: tuple[str, ...]
    path: tuple[str, ...]
    name: str
    is_use: bool
    place: str

    def from_root(self) -> tuple[str, ...]:
        """The path from the crate's root, or nothing if it cannot leave its own top-level module."""
        if self.path[0] == "crate":
            return self.path[1:]
        path = self.path[1:] if self.path[0] == "self" else self.path
        ups = path.count("super")
        return path[ups:] if ups == len(self.module) else ()


class Source:
    """One file's tokens, read once from start to end."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.text = file.read_text(encoding="utf-8")
        self.tokens = [token for token in TOKEN.finditer(self.text) if token["word"]]
        self.at = 0

    def peek(self, ahead: int = 0) -> str:
        at = self.at + ahead
        return self.tokens[at]["word"] if at < len(self.tokens) else ""

    def take(self) -> str:
        self.at += 1
        return self.peek(-1)

    def paths(self, prefix: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        """Reads a path, or a tree such as `a::{b, c as d}`, and gives each path with its name."""
        word = self.take()
        if word == "{":
            while self.peek() not in ("}", ""):
                yield from self.paths(prefix)
                self.at += self.peek() == ","
            self.at += 1
        elif word == "::":
            yield from self.paths(prefix)
        elif self.peek() == "::":
            yield from self.paths((*prefix, word))
        else:
            path = prefix if word == "self" and prefix else (*prefix, word)
            if self.peek() == "as":
                self.at += 1
                yield path, self.take()
            else:
                yield path, path[-1]

    def mentions(self, module: tuple[str, ...]) -> Iterator[Mention]:
        """Reads to the end of the file, or of the block that is open."""
        while word := self.peek():
            is_use = word == "use" and self.peek(1) != "<"
            if is_use or (word in ("crate", "super") and self.peek(1) == "::"):
                line = self.text.count("\n", 0, self.tokens[self.at].start()) + 1
                self.at += is_use
                for path, name in self.paths(()):
                    yield Mention(module, path, name, is_use, f"{self.file}:{line}")
            elif word == "mod" and self.peek(2) == "{":
                inner = (*module, self.peek(1))
                self.at += 3
                yield from self.mentions(inner)
            elif self.take() == "{":
                yield from self.mentions(module)
            elif word == "}":
                return


def read_crate(root: Path) -> Iterator[Mention]:
    for file in sorted(root.parent.rglob("*.rs")):
        parts = file.relative_to(root.parent).with_suffix("").parts
        module = () if file == root else parts[:-1] if parts[-1] == "mod" else parts
        yield from Source(file).mentions(module)


def imports(root: Path) -> dict[str, dict[str, Mention]]:
    """For each top-level module, the others that it uses, each with the first place that does."""
    mentions = list(read_crate(root))
    graph: dict[str, dict[str, Mention]] = {
        name: {} for name in re.findall(r"\bmod (\w+)\s*[;{]", root.read_text("utf-8"))
    }
    origins = {
        mention.name: mention.from_root()[0]
        for mention in mentions
        if mention.is_use and not mention.module and mention.from_root()
    }
    for mention in mentions:
        path = mention.from_root()
        if not path:
            continue
        hides_origin = len(path) == 1 or (not mention.module and path[0] in graph)
        if path[-1] == "*" and hides_origin:
            sys.exit(f"{mention.place}: name each import, since `*` hides its module")
        used = path[0] if path[0] in graph else origins.get(path[0], "")
        if mention.module and used in graph and used != mention.module[0]:
            graph.setdefault(mention.module[0], {}).setdefault(used, mention)
    return graph


def check(root: Path) -> bool:
    graph = imports(root)
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        print(f"error: a circle in {root.parent}: {' -> '.join(circle)}")
        for user, used in pairwise(circle):
            mention = graph[user][used]
            print(f"  {mention.place} uses {'::'.join(mention.path)}")
        return False
    print(f"ok: in {root.parent}, each uses only those before it: {', '.join(order)}")
    return True


if __name__ == "__main__":
    results = [check(Path(root)) for root in sys.argv[1:]]
    sys.exit(0 if results and all(results) else 1)
