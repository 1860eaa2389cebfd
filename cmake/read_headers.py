"""Turns NVIDIA's headers into tables, so that no list of their names is kept by hand."""

import argparse
import re
from collections import defaultdict
from pathlib import Path

PER_THREAD = ("_ptsz", "_ptds")
DRIVER_TYPE = re.compile(r"\*\s*PFN_(cu\w+?)_v(\d+)(_ptsz|_ptds)?\)")


def read_code(headers: list[Path]) -> str:
    text = "\n".join(header.read_text(errors="replace") for header in headers)
    return re.sub(r"/\*.*?\*/|//[^\n]*", " ", text, flags=re.DOTALL)


def driver_functions(code: str) -> list[tuple[str, int, bool, str]]:
    """(name, version, is per-thread, symbol) for every form that cuGetProcAddress can give."""
    forms = {(name, int(version), suffix) for name, version, suffix in DRIVER_TYPE.findall(code)}
    versions: dict[str, list[int]] = defaultdict(list)
    for name, version, suffix in forms:
        if not suffix:
            versions[name].append(version)

    functions = []
    for name, version, suffix in sorted(forms):
        revision = sum(since <= version for since in versions[name])
        symbol = name + (f"_v{revision}" if revision > 1 else "") + suffix
        functions.append((name, version, bool(suffix), symbol))
    return functions


def function_names(code: str, prefix: str) -> set[str]:
    name = rf"\b(?:{prefix})\w+"
    called = re.findall(rf"({name})\s*\(", code)
    renamed = re.findall(rf"^\s*#\s*define\s+{name}\s+(?:\w+\()?({name})", code, re.MULTILINE)
    names = {found for found in called + renamed if not found.endswith("_t")}
    for macro, base in re.findall(r"__CUDA(?:RT)?_API_(PTSZ|PTDS)\((\w+)\)", code):
        if base in names:
            names.add(f"{base}_{macro.lower()}")
    return names | {symbol for *_, symbol in driver_functions(code)}


def write_stubs(code: str, prefix: str, kernel_only: str) -> str:
    """A weak definition of every function, for those that the stand-in does not write itself."""
    names = function_names(code, prefix)
    lines = []
    for name in sorted(names):
        lines += [".text", f".weak {name}", f".type {name}, @function", f"{name}:"]
        if name.endswith(PER_THREAD) and name[:-5] in names:
            lines.append(f"jmp {name[:-5]}@PLT")
            continue
        target = "simKernelOnly" if re.fullmatch(kernel_only, name) else "simMissing"
        lines += [f"leaq .L{name}(%rip), %rsi", f"jmp {target}@PLT"]
        lines += [".section .rodata", f'.L{name}: .string "{name}"']
    return "\n".join([*lines, '.section .note.GNU-stack, "", @progbits'])


def write_driver_table(code: str) -> str:
    return "\n".join(
        f"FUNCTION({name}, {version}, {str(per_thread).lower()}, {symbol})"
        for name, version, per_thread, symbol in driver_functions(code)
    )


def write_enums(code: str, types: list[str]) -> str:
    code = re.sub(r"^\s*#.*", "", code, flags=re.MULTILINE)
    lines = ["#pragma once", "#define EACH_TYPE(X) " + " ".join(f"X({name})" for name in types)]
    for name in types:
        found = re.search(rf"enum[\w\s]*\{{([^{{}}]*)\}}\s*{name}\b", code) or re.search(
            rf"enum[\w\s]*\b{name}\s*\{{([^{{}}]*)\}}", code
        )
        if found is None:
            raise SystemExit(f"no enum {name} in NVIDIA's headers")
        constants = re.findall(r"(?:^|,)\s*([A-Za-z]\w+)", found[1])
        lines.append(f"#define EACH_{name}(X) " + " ".join(f"X({c})" for c in constants))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["stubs", "driver", "enums"])
    parser.add_argument("output", type=Path)
    parser.add_argument("--headers", type=Path, nargs="+", required=True)
    parser.add_argument("--prefix", help="stubs: a pattern for how the library's names begin")
    parser.add_argument("--kernel-only", default="", help="stubs: calls that only launch a kernel")
    parser.add_argument("--types", nargs="+", help="enums: their names")
    options = parser.parse_args()

    code = read_code(options.headers)
    if options.table == "stubs":
        text = write_stubs(code, options.prefix, options.kernel_only)
    elif options.table == "driver":
        text = write_driver_table(code)
    else:
        text = write_enums(code, options.types)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(text + "\n")


if __name__ == "__main__":
    main()
