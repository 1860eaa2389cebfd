import json
import re
import subprocess

import pytest
from support import JOBS, ROOT, Cuwhy, MiB, assert_one_line, line_of, sources_in, torch_python

JOB = JOBS / "everyday.py"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    cuwhy = Cuwhy(tmp_path_factory.mktemp("runs"))
    moved = cuwhy.folder / "<b>moved.py"
    moved.write_text("\n" * 7 + JOB.read_text())
    for name, gpu, *job in [
        ("base", "4G", JOB),
        ("ema", "8G", moved, "ema"),
        ("failed", "4G", JOB, "batch=50000"),
    ]:
        cuwhy.simulate(gpu, "--out", name, torch_python("2.11"), *job)
    return cuwhy


def diff(cuwhy, *arguments):
    result = cuwhy("diff", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert sum(change["bytes"] for change in found["changes"]) == found["bytes"]
    return found


def test_a_run_that_succeeds_has_names(runs):
    names = {(holder["category"], holder["name"]) for holder in runs.explain("base")["holders"]}
    assert {("parameter", "*.weight"), ("optimizer", "*.weight.exp_avg")} <= names


def test_a_second_model_is_the_only_change_though_every_line_moved(runs):
    found = diff(runs, "base", "ema")
    (change,) = found["changes"]
    assert (change["name"], change["category"], change["bytes"]) == ("ema", "parameter", 256 * MiB)
    assert "ema = copy.deepcopy(model)" in sources_in(change["stack"])
    assert {each["kind"] for each in found["differences"]} == {"arguments", "gpu"}
    line = line_of(JOB, "deepcopy") + 7
    shown = runs("diff", "base", "ema").stdout
    assert re.search(rf"\+256 MiB +`ema`, a second copy of the model, \S*moved.py:{line}", shown)
    assert [change["bytes"] for change in diff(runs, "ema", "base")["changes"]] == [-256 * MiB]


def test_a_run_equals_itself(runs):
    found = diff(runs, "base", "base")
    assert found["changes"] == found["differences"] == []


def test_a_failure_is_compared_with_its_refused_request(runs):
    found = diff(runs, "base", "failed")
    assert [run["at"] for run in found["runs"]] == ["peak", "failure"]
    assert found["changes"][0]["category"] == "activation"
    assert "refused" in {change["category"] for change in found["changes"]}


@pytest.mark.parametrize(("most", "code"), [("5%", 1), ("50%", 0), ("255M", 1), ("256M", 0)])
def test_max_growth(runs, most, code):
    assert runs("diff", "--max-growth", most, "base", "ema").returncode == code
    assert runs("diff", "--max-growth", most, "ema", "base").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["base", "absent"], "absent"),
        (["base", JOB], "only recorded runs"),
        (["--max-growth", "-5%", "base", "ema"], "neither a percentage nor a size"),
        (["--max-growth", "5", "base", "ema"], "--max-growth"),
    ],
)
def test_bad_input(runs, arguments, words):
    assert_one_line(runs("diff", *arguments), 2, words)


def test_other_formats_and_frameworks_compare(runs, tmp_path):
    for archive in ("causes/saved-dumps.tar.xz", "read/format-1.tar.gz"):
        subprocess.run(["tar", "xf", ROOT / "tests" / archive], cwd=tmp_path, check=True)
    dumps = [path for path in sorted(tmp_path.iterdir()) if path.is_dir()]
    assert len(dumps) > 20
    for dump in dumps:
        if (runs.explain(dump)["memory"] or {}).get("device") is not None:
            diff(runs, "base", dump)
        else:
            assert_one_line(runs("diff", "base", dump), 2, "nothing to compare")


@pytest.mark.parametrize(("language", "words"), [("en", "second copy"), ("zh", "副本")])
def test_the_page(runs, browser, language, words):
    runs("diff", "--lang", language, "--html", "diff.html", "base", "ema")
    page = browser.new_page()
    page.goto((runs.folder / "diff.html").as_uri())
    row = page.locator("#changes tr").first.inner_text()
    assert all(part in row for part in ("+256 MiB", words, "<b>moved.py"))
    assert page.locator("b").count() == 0
