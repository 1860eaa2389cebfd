"""Fails if a source includes a header that its folder may not use. Usage: check_layers.py ROOT

analyzer/layers.txt and shim/layers.txt list folders, one a line. Each may use only earlier ones.
A rule may name no framework: it asks through frameworks.h.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each part may use outside itself.
OUTSIDE = {
    "common": (),
    "simulator": ("common/",),
    "shim": ("common/",),
    "analyzer": (
        "common/",
        "simulator/variables.h",
        "simulator/network/protocol.h",
        "simulator/network/proxies.h",
    ),
}
LAYERED = ("analyzer", "shim")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def layers_of(part: Path) -> list[str]:
    names = re.sub("#.*", "", (part / "layers.txt").read_text()).split()
    return [f"{part.name}/{name}/" for name in names]


def includes_of(source: Path, part: Path) -> Iterator[tuple[int, Path]]:
    """Those of the project's own files, with their line numbers."""
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if found := INCLUDE.match(line):
            places = [folder / found[1] for folder in (source.parent, part, part.parent)]
            if header := next((place for place in places if place.is_file()), None):
                yield number, header.resolve()


def problems_in(root: Path, part: str) -> Iterator[str]:
    layers = layers_of(root / part) if part in LAYERED else [f"{part}/"]
    for source in sorted((root / part).rglob("*")):
        if source.suffix not in (".cpp", ".h", ".def", ".S"):
            continue
        name = str(source.relative_to(root))
        own = [index for index, layer in enumerate(layers) if name.startswith(layer)]
        if not own:
            yield f"{name}: its folder is not in {part}/layers.txt"
            continue
        allowed = (*OUTSIDE[part], *layers[: own[-1] + 1])
        for number, header in includes_of(source, root / part):
            used = str(header.relative_to(root))
            if not used.startswith(allowed):
                yield f"{name}:{number}: may not include {used}"


def frameworks_in_rules(root: Path) -> Iterator[str]:
    known = "\n".join(file.read_text() for file in (root / "analyzer/frameworks").iterdir())
    objects = "|".join(re.findall(r"(?m)^FRAMEWORK\((\w+)\)", known))
    packages = "|".join(re.findall(r'\.packages = \{"(\w+)"', known))
    name = re.compile(rf"\b(?:{objects})\b|/(?:{packages})/|frameworks/pytorch\.h")
    for source in sorted((root / "analyzer/causes").iterdir()):
        for found in name.findall(source.read_text()):
            yield f"{source.relative_to(root)}: a rule may not name {found}"


if __name__ == "__main__":
    top = Path(sys.argv[1]).resolve()
    problems = [problem for part in OUTSIDE for problem in problems_in(top, part)]
    sys.exit("\n".join([*problems, *frameworks_in_rules(top)]) or 0)
