"""Fails if the modules directly inside a crate, or inside one of its modules, import in a circle.

Usage: circles.py ROOT_FILE[:MODULE]...   (such as src/lib.rs, or src/lib.rs:live)

It reads every path that starts with `crate` or `super`, in `use` items and in code. A name that a
module above re-exports counts for the module that it comes from. Comments and strings are not read.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Names = tuple[str, ...]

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

    module: Names
    path: Names
    name: str
    is_use: bool
    place: str

    def from_root(self) -> Names:
        if self.path[0] == "crate":
            return self.path[1:]
        path = self.path[1:] if self.path[0] == "self" else self.path
        ups = path.count("super")
        return self.module[: len(self.module) - ups] + path[ups:]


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

    def paths(self, prefix: Names) -> Iterator[tuple[Names, str]]:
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

    def mentions(self, module: Names) -> Iterator[Mention]:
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


def read_crate(root: Path) -> Iterator[tuple[Names, Source]]:
    for file in sorted(root.parent.rglob("*.rs")):
        parts = file.relative_to(root.parent).with_suffix("").parts
        module = () if file == root else parts[:-1] if parts[-1] == "mod" else parts
        yield module, Source(file)


def origin(path: Names, exports: dict[Names, Names]) -> Names:
    """The path with each re-export replaced by what it stands for."""
    for alias, target in exports.items():
        if path[: len(alias)] == alias:
            others = {name: to for name, to in exports.items() if name != alias}
            return origin(target + path[len(alias) :], others)
    return path


def child(parent: Names, path: Names) -> str | None:
    """The name directly inside `parent` that the path leads through."""
    is_inside = len(path) > len(parent) and path[: len(parent)] == parent
    return path[len(parent)] if is_inside else None


def imports(root: Path, parent: Names) -> dict[str, dict[str, Mention]]:
    """For each module in `parent`, the others that it uses, each with the first place that does."""
    sources = dict(read_crate(root))
    mentions = [
        mention
        for module, source in sources.items()
        for mention in source.mentions(module)
    ]
    modules = {*sources, *(mention.module for mention in mentions)}
    above = {parent[:depth] for depth in range(len(parent) + 1)}
    exports = {
        alias: mention.from_root()
        for mention in mentions
        if mention.is_use and mention.module in above
        if (alias := (*mention.module, mention.name)) not in modules
    }
    graph: dict[str, dict[str, Mention]] = {
        name: {} for module in sorted(modules) if (name := child(parent, module))
    }
    for mention in mentions:
        path = mention.from_root()
        is_export = mention.module in above and path[:-1] in modules
        if mention.name == "*" and (is_export or path[:-1] in above):
            sys.exit(f"{mention.place}: name each import, since `*` hides its module")
        user = child(parent, mention.module)
        used = child(parent, origin(path, exports))
        if user and used and used in graph and used != user:
            graph[user].setdefault(used, mention)
    return graph


def check(argument: str) -> bool:
    file, _, module = argument.partition(":")
    parent = tuple(module.split("::")) if module else ()
    folder = Path(file).parent.joinpath(*parent)
    graph = imports(Path(file), parent)
    if not graph:
        print(f"error: {folder} holds no module")
        return False
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        print(f"error: a circle in {folder}: {' -> '.join(circle)}")
        for user, used in pairwise(circle):
            mention = graph[user][used]
            print(f"  {mention.place} uses {'::'.join(mention.path)}")
        return False
    print(f"ok: in {folder}, each uses only those before it: {', '.join(order)}")
    return True


if __name__ == "__main__":
    results = [check(argument) for argument in sys.argv[1:]]
    sys.exit(0 if results and all(results) else 1)
