"""From the checkout. tests/installed tries it from the wheel."""

import sys
from xml.etree import ElementTree

import pytest
from support import INSTALLED

TESTS = """
    import pytest
    limit = pytest.mark.gpu_memory

    @pytest.fixture(scope="module")
    def shared():
        yield
        open("ended", "a").write("x")

    def take(size):
        start()
        return Library("libcuda.so.1").get("cuMemAlloc_v2", size * MiB)

    def test_unmarked(shared): pass

    @limit("100M")
    @pytest.mark.parametrize("size", [100, 102])
    def test_size(size): take(size)

    @limit("9G")
    def test_refused(): take(5000)

    @limit("1G")
    def test_crash(): os.kill(os.getpid(), signal.SIGKILL)

    @limit(6)
    def test_no_unit(): pass

    @limit("1G")
    def test_skipped(): pytest.skip("no")

    @limit("1G")
    def test_no_gpu(): pass
"""


@pytest.mark.parametrize("options", [[], ["-n2"]])
def test_each_outcome(cuwhy, options):
    cuwhy.script(TESTS, "test_a.py")
    cuwhy.script("def test_next_file(): pass", "test_b.py")
    command = [sys.executable, "-m", "pytest", "-p", "cuwhy._pytest_plugin", "--strict-markers"]
    result = cuwhy.bare(*command, "--cuwhy-gpu=4G", "--junitxml=a.xml", *options, env=INSTALLED)
    assert "4 failed, 4 passed, 1 skipped" in result.stdout, result.stdout + result.stderr
    cases = ElementTree.parse(cuwhy.folder / "a.xml").iter("testcase")
    failures = {case.get("name"): case.findtext("failure") for case in cases}
    assert failures["test_size[100]"] is None
    assert "peaked at 102.0 MiB" in failures["test_size[102]"]
    assert "Holders" in failures["test_size[102]"]
    assert "before the test did" in failures["test_crash"]
    assert "one size" in failures["test_no_unit"]
    assert "giant-allocation" in result.stdout
    assert (cuwhy.folder / "ended").read_text() == "x"
    assert cuwhy.runs() == []


def test_it_simulates_where_there_is_no_gpu(cuwhy):
    cuwhy.script(TESTS, "test_a.py")
    command = [sys.executable, "-m", "pytest", "-p", "cuwhy._pytest_plugin", "-k", "refused"]
    assert "1 passed" in cuwhy.bare(*command, env=INSTALLED).stdout


def test_it_speaks_chinese(cuwhy):
    cuwhy.script(TESTS, "test_a.py")
    command = [sys.executable, "-m", "pytest", "-p", "cuwhy._pytest_plugin", "--cuwhy-gpu=4G"]
    result = cuwhy.bare(*command, env={**INSTALLED, "LANGUAGE": "zh", "LC_ALL": "zh_CN.UTF-8"})
    assert "4 failed, 3 passed, 1 skipped" in result.stdout
    assert "显存峰值为 102.0 MiB，超过了 100.0 MiB 的上限" in result.stdout  # noqa: RUF001
    for english in ("Holders", "before the test did", "one size"):
        assert english not in result.stdout
