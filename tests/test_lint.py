"""The project's own checks, on small trees that break each rule."""

import shutil
import sys

import pytest
from support import ROOT

LAYERS = {
    "analyzer/layers.txt": "# The order.\nbase\nreport\nframeworks\ncauses\n",
    "analyzer/frameworks/frameworks.def": "FRAMEWORK(kJax)\n",
    "analyzer/frameworks/jax.cpp": '.packages = {"jax"}',
    "analyzer/causes/leak.cpp": "",
    "analyzer/base/text.h": '#include <string>\n#include "common/file.h"\n',
    "analyzer/report/page.h": '#include "base/text.h"\n#include "simulator/variables.h"\n',
    "shim/layers.txt": "record\ncuda\n",
    "shim/cuda/hooks.h": '#include "generated.h"\n',
    "simulator/variables.h": '#include "common/file.h"\n',
    "simulator/machine.h": '#include "simulator/variables.h"\n',
    "common/file.h": "",
}

MESSAGES = {
    "analyzer/a.cpp": """
        tr("{share:.1f}% of {gpu} is " "idle.", share, gpu);
        trn(count, "One call in {file}", "{n} calls in {file}", file);
    """,
    "python/c.py": 'tr("Limit")',
    "common/b.def": 'ROW(phrase("Fixes"))',
    "analyzer/po/zh_CN.po": r"""
msgid ""
msgstr ""
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=1; plural=0;\n"

msgid "{share:.1f}% of {gpu} is idle."
msgstr "{gpu} 有 {share:.1f}% 空闲。"

msgid "One call in {file}"
msgid_plural "{n} calls in {file}"
msgstr[0] "{file} 中的 {n} 次调用"

msgid "Fixes"
msgstr "办法"

msgid "Limit"
msgstr "上限"
""",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def check_layers(cuwhy, more):
    write(cuwhy.folder, LAYERS | more)
    return cuwhy.bare(sys.executable, ROOT / "scripts/check_layers.py", ".")


def translations(cuwhy, files, *options):
    write(cuwhy.folder, files)
    shutil.copytree(ROOT / "scripts", cuwhy.folder / "scripts", dirs_exist_ok=True)
    return cuwhy.bare("scripts/translations", *options)


def test_folders_that_depend_one_way_pass(cuwhy):
    result = check_layers(cuwhy, {})
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("analyzer/base/a.cpp", '"report/page.h"'),
        ("analyzer/base/a.cpp", '"../report/page.h"'),
        ("analyzer/base/a.def", "<analyzer/report/page.h>"),
        ("analyzer/report/a.cpp", '"simulator/machine.h"'),
        ("analyzer/unlisted/a.cpp", '"base/text.h"'),
        ("shim/record/a.cpp", '"cuda/hooks.h"'),
        ("shim/cuda/a.cpp", '"simulator/variables.h"'),
        ("simulator/a.cpp", '"shim/cuda/hooks.h"'),
        ("common/a.cpp", '"simulator/variables.h"'),
    ],
)
def test_an_include_against_the_order_fails(cuwhy, source, header):
    result = check_layers(cuwhy, {source: f"#include {header}\n"})
    (line,) = result.stderr.splitlines()
    assert (result.returncode, line.split(":")[0]) == (1, source)


@pytest.mark.parametrize("name", ["kJax", "/jax/"])
def test_a_rule_may_not_name_a_framework(cuwhy, name):
    result = check_layers(cuwhy, {"analyzer/causes/leak.cpp": f"uses({name})"})
    assert result.stderr == f"analyzer/causes/leak.cpp: a rule may not name {name}\n"


def test_a_complete_catalogue_passes(cuwhy):
    result = translations(cuwhy, MESSAGES, "--check")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ('"办法"', '""', "missing"),
        ('"上限"', '""', "missing"),
        ("ROW(", 'ROW(phrase("New"), ', "missing"),
        ('phrase("Fixes")', "", "obsolete"),
        ('msgid "Fixes"', '#, fuzzy\nmsgid "Fixes"', "fuzzy"),
        ("{gpu} 有", "有", "gpu"),
        ("{gpu} 有", "{card} 有", "gpu"),
        ("{gpu} 有", "{gpu} {card} 有", "card"),
        ("有 {share:.1f}", "有 {share:.2f}", "share"),
        ("的 {n} 次", "的", "calls"),
        ("办法", "办法{", "Fixes"),
        ("办法", "{n} 办法", "Fixes"),
        ("One call in {file}", "One call in {path}", "path"),
    ],
)
def test_a_flawed_catalogue_fails(cuwhy, old, new, word):
    files = {name: text.replace(old, new) for name, text in MESSAGES.items()}
    result = translations(cuwhy, files, "--check")
    assert (result.returncode, word in result.stderr) == (1, True), result.stderr


def test_an_update_keeps_translations_and_adds_new_messages(cuwhy):
    assert translations(cuwhy, MESSAGES | {"common/b.def": 'tr("Use {x}")'}).returncode == 0
    catalogue = (cuwhy.folder / "analyzer/po/zh_CN.po").read_text()
    assert '#: common/b.def\n#, python-brace-format\nmsgid "Use {x}"\nmsgstr ""' in catalogue
    assert "次调用" in catalogue
    assert "Fixes" not in catalogue
    assert "c-format" not in catalogue
