"""Writes the man page from the command's own help. Usage: write_manual.py CUWHY FILE"""

import re
import subprocess
import sys
from pathlib import Path

command, target = sys.argv[1], Path(sys.argv[2])


def ask(*words: str) -> str:
    return subprocess.check_output([command, "--lang=en", *words], text=True).strip()


def escape(text: str) -> str:
    return re.sub(r"(?m)^(?=[.'])", r"\\&", text.replace("\\", r"\e").replace("-", r"\-"))


def section(help_text: str) -> list[str]:
    """Its first line is a sentence, and the rest is laid out already."""
    summary, _, rest = help_text.partition("\n")
    return [escape(summary), ".PP", ".nf", escape(rest.strip()), ".fi"]


overview = ask("--help")
listed = overview.partition("Subcommands:")[2].strip("\n").partition("\n\n")[0]
lines = [f'.TH CUWHY 1 "" "{ask("--version")}"', ".SH NAME"]
lines += [r"cuwhy \- " + escape(overview.splitlines()[0]), ".SH DESCRIPTION", *section(overview)]
lines.append(".SH COMMANDS")
for name in re.findall(r"(?m)^  (\w+)", listed):
    lines += [f".SS cuwhy {name}", *section(ask(name, "--help"))]
target.parent.mkdir(parents=True, exist_ok=True)
target.write_text("\n".join(lines) + "\n")
