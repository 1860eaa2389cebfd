"""cuwhy's own words in Chinese: what chooses them, and what stays the same."""

import json
import re
import subprocess
import tarfile
import unicodedata

import pytest
from pasted import FULL, TEXTS
from support import BUILT_JOBS, ROOT

ARCHIVE = ROOT / "tests/causes/saved-dumps.tar.xz"
with tarfile.open(ARCHIVE) as archive:
    DUMPS = sorted({name.removeprefix("./").split("/")[0] for name in archive.getnames()} - {"."})

COMMANDS = ["run", "explain", "fit", "log", "repro", "export", "clean", "doctor", "completion"]
COMMANDS += ["watch", "diff"]
CHINESE = "zh_CN.UTF-8"
ENGLISH = "en_US.UTF-8"
PLACEHOLDER = re.compile(r"\{\w+(?::[^{}\s]*)?\}")


@pytest.fixture
def cuwhy(cuwhy):
    """With no language chosen, and no locale installed."""
    cuwhy.env = {k: v for k, v in cuwhy.env.items() if not k.startswith(("LANG", "LC_"))}
    cuwhy.env["LOCPATH"] = str(cuwhy.folder / "no-locales")
    return cuwhy


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    subprocess.run(["tar", "xf", ARCHIVE], cwd=folder, check=True)
    return folder


def has_chinese(text):
    return re.search(r"[\u4e00-\u9fff]", text) is not None


def width_of(text):
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def is_one_word(line):
    """After the label. Chinese can be broken between any two characters."""
    body = re.sub(r"^  \S+(?: \S+)? +(?=\S)", "", line, count=1)
    return len(body.split()) == 1 and not has_chinese(body)


def output_of(cuwhy, *arguments, **options):
    result = cuwhy(*arguments, encoding="utf-8", **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_chinese_report(cuwhy, path):
    english = output_of(cuwhy, "explain", "--json", "--lang", "en", path)
    assert output_of(cuwhy, "explain", "--json", "--lang", "zh", path) == english
    assert output_of(cuwhy, "explain", "--json", path, env={"LANG": CHINESE}) == english

    report = output_of(cuwhy, "explain", path, env={"LANG": CHINESE})
    headline, *body = report.splitlines()
    assert has_chinese(headline.removeprefix("cuwhy\uff08模拟"))
    assert json.loads(english)["verdict"]["cause"] in headline
    # A quoted line of the job may have braces of its own.
    assert set(PLACEHOLDER.findall(report)) <= set(PLACEHOLDER.findall(english))
    assert [line for line in body if width_of(line) > 100 and not is_one_word(line)] == []


@pytest.mark.parametrize(
    ("env", "is_chinese"),
    [
        ({}, False),
        ({"LANG": CHINESE}, True),
        ({"LANG": "zh"}, True),
        ({"LANGUAGE": "zh_CN"}, True),
        ({"LC_ALL": CHINESE}, True),
        ({"LC_MESSAGES": CHINESE}, True),
        ({"LC_CTYPE": CHINESE}, False),
        ({"LANG": "fr_FR.UTF-8"}, False),
        ({"LANG": ENGLISH, "LC_MESSAGES": CHINESE}, True),
        ({"LANG": CHINESE, "LC_MESSAGES": ENGLISH}, False),
        ({"LC_MESSAGES": ENGLISH, "LC_ALL": CHINESE}, True),
        ({"LC_MESSAGES": CHINESE, "LC_ALL": ENGLISH}, False),
        ({"LANG": CHINESE, "LC_ALL": ""}, True),
        ({"LC_ALL": ENGLISH, "LANGUAGE": "fr:zh_CN:en"}, True),
        ({"LC_ALL": CHINESE, "LANGUAGE": "en:zh_CN"}, False),
        ({"LC_ALL": "C", "LANG": CHINESE, "LANGUAGE": "zh_CN"}, False),
    ],
    ids=str,
)
def test_the_variables_choose_the_language(cuwhy, env, is_chinese):
    assert has_chinese(output_of(cuwhy, "explain", "-", stdin=FULL, env=env)) == is_chinese


@pytest.mark.parametrize(
    ("arguments", "locale", "is_chinese"),
    [
        (["explain", "--lang", "zh"], "C", True),
        (["explain", "--lang=zh"], ENGLISH, True),
        (["--lang", "zh", "explain"], ENGLISH, True),
        (["explain", "--lang", "en"], CHINESE, False),
    ],
    ids=str,
)
def test_the_option_wins(cuwhy, arguments, locale, is_chinese):
    env = {"LC_ALL": locale, "LANGUAGE": locale}
    assert has_chinese(output_of(cuwhy, *arguments, "-", stdin=FULL, env=env)) == is_chinese


@pytest.mark.parametrize("name", TEXTS)
def test_a_pasted_text(cuwhy, name):
    path = cuwhy.folder / "error.txt"
    path.write_bytes(TEXTS[name][1].encode())
    assert_chinese_report(cuwhy, path)


@pytest.mark.parametrize("name", DUMPS)
def test_a_saved_dump(cuwhy, dumps, name):
    assert_chinese_report(cuwhy, dumps / name)


def test_the_report_after_a_run(cuwhy):
    trainer = BUILT_JOBS / "trainer13"
    result = cuwhy.simulate("2G", "--lang", "zh", trainer, 30000, encoding="utf-8")
    assert "GPU 0 显存不足" in result.stderr


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help(cuwhy, command):
    text = output_of(cuwhy, *command, "--lang", "zh", "--help")
    assert has_chinese(text.splitlines()[0])
    assert "用法" in text
    assert not re.search("Usage|Options|OPTIONS|Positionals|Subcommands|Print this", text)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["explain", "--wrong"], "--wrong"),
        (["run", "--wrong", "true"], "--wrong"),
        (["log", "missing"], "missing"),
        (["explain"], "cuwhy-runs"),
        (["run", "--cap", "lots", "true"], "lots"),
        (["explain", "--lang", "fr"], "fr"),
    ],
    ids=str,
)
def test_an_error_is_one_chinese_line(cuwhy, arguments, name):
    result = cuwhy(*arguments, env={"LANG": CHINESE}, encoding="utf-8")
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    assert line.startswith("cuwhy")
    assert name in line
    assert has_chinese(line)
    assert not re.search(r"\b(?:not|no|cannot|see)\b", line, re.IGNORECASE | re.ASCII)


@pytest.mark.parametrize(("language", "tag"), [("zh", "zh-CN"), ("en", "en")])
def test_the_page_names_its_language(cuwhy, dumps, language, tag):
    output_of(cuwhy, "explain", "--lang", language, "--html", "page.html", dumps / "batch")
    page = (cuwhy.folder / "page.html").read_text(encoding="utf-8")
    assert f'<html lang="{tag}">' in page
    data = json.loads(page.partition('id="data">')[2].partition("</script>")[0])
    assert ("显存不足" in data["summary"]) == (language == "zh")


def test_the_option_leaves_the_jobs_environment_alone(cuwhy):
    def environment(*options):
        entries = output_of(cuwhy, "run", *options, "env", "-0", env={"LANG": ENGLISH})
        pairs = (entry.split("=", 1) for entry in entries.split("\0") if entry)
        # cuwhy's own variables name the run, so their values differ each time.
        return {name: None if name.startswith("CUWHY_") else value for name, value in pairs}

    assert environment("--lang", "zh") == environment()
