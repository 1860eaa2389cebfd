"""`@pytest.mark.gpu_memory("6G")` fails a test whose peak is over that.

Each marked test runs in a pytest of its own under `cuwhy run`, so that its peak is its own.
"""

from __future__ import annotations

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Generator

import pytest

from . import _native, report
from ._native import tr

# These tell the inner pytest which test to run, and the descriptor for its reports.
TEST_VARIABLE, REPORTS_VARIABLE = "CUWHY_PYTEST_TEST", "CUWHY_PYTEST_REPORTS"
# Large, so that a test that is over its limit still shows its whole peak.
DEFAULT_SIMULATED_GPU = "192G"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("cuwhy").addoption(
        "--cuwhy-gpu",
        default="auto",
        metavar="GPU",
        help="where gpu_memory tests run: real, a GPU to simulate such as a100 or 24G, "
        "or auto (default): real if there is one",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    test = os.environ.pop(TEST_VARIABLE, None)
    if test is None:
        return
    # Workers, result files and the temporary folder belong to the outer pytest.
    vars(config.option).update(numprocesses=0, dist="no", xmlpath=None, basetemp=None)
    vars(config.option).update(lf=False, stepwise=False, cacheclear=False, cov_append=True)
    path, node_id = json.loads(test)
    config.args = [path]
    config.pluginmanager.register(OneTest(config, node_id))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", 'gpu_memory(limit): fail if the peak of GPU memory is over a size such as "6G"'
    )


class OneTest:
    """In the inner pytest."""

    def __init__(self, config: pytest.Config, node_id: str) -> None:
        self.config, self.node_id = config, node_id
        self.descriptor = int(os.environ.pop(REPORTS_VARIABLE))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # xdist adds "@group" to the ids in its workers.
        items[:] = [item for item in items if f"{self.node_id}@".startswith(f"{item.nodeid}@")][:1]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        yield
        _native.name_tensors()  # while the fixtures live

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
        with open(self.descriptor, "a", encoding="utf-8", closefd=False) as file:
            print(json.dumps(data, default=str), file=file)


def limit_of(marker: pytest.Mark) -> int:
    given = [*marker.args, *marker.kwargs.values()]
    size = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT])(?:I?B)?", " ".join(map(str, given)).upper())
    if not size:
        problem = tr('gpu_memory takes one size, such as "6G", not {given}', given)
        pytest.fail(problem, pytrace=False)
    return int(float(size[1]) * 1024 ** " KMGT".index(size[2]))


@functools.lru_cache
def gpu_options(choice: str) -> list[str]:
    if choice == "auto":
        has_gpu = json.loads(_native.ask("doctor", "--json"))["gpus"]
        choice = "real" if has_gpu else DEFAULT_SIMULATED_GPU
    return [] if choice == "real" else ["--simulate", choice, "--allow-writes", "--allow-network"]


def run_inside_cuwhy(item: pytest.Item, runs: str) -> list[pytest.TestReport]:
    config = item.config
    command = [_native.command(), "run", "--quiet", "--out", runs]
    command += [*gpu_options(config.getoption("cuwhy_gpu")), "--", sys.executable, "-m", "pytest"]
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
        test = json.dumps([str(item.path), item.nodeid])
        result = subprocess.run(
            [*command, *config.invocation_params.args],
            cwd=config.invocation_params.dir,
            env={**os.environ, TEST_VARIABLE: test, REPORTS_VARIABLE: str(file.fileno())},
            pass_fds=[file.fileno()],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        file.seek(0)
        reports = [
            config.hook.pytest_report_from_serializable(config=config, data=json.loads(line))
            for line in file
        ]
    if not reports or reports[-1].when != "teardown":
        ending = tr("The test's process ended with {code} before the test did.", result.returncode)
        pytest.fail(f"{ending}\n{result.stdout[-4000:]}", pytrace=False)
    for each in reports:
        each.nodeid = item.nodeid
        if isinstance(each.longrepr, list):  # a skip's place and reason
            each.longrepr = tuple(each.longrepr)
    return reports


def paragraphs(runs: str) -> list[str]:
    """Of the report, without the command and the path of a dump that is about to be deleted."""
    return _native.ask("explain", runs).strip().split("\n\n")[:-2]


def judge(call: pytest.TestReport, limit: int, runs: str) -> None:
    found = report(runs) or {}
    parts = ("tensors", "cached", "direct", "sibling_processes")
    peak = sum((found["memory"] or {}).get(part) or 0 for part in parts)
    peak = max([peak, *(process["peak"] or 0 for process in found["processes"])])
    call.user_properties.append(("gpu_memory_peak", peak))
    if call.failed and found["failure"]:
        call.sections.append(("cuwhy", "\n\n".join(paragraphs(runs))))
    elif call.passed and peak > limit:
        call.outcome = "skipped" if hasattr(call, "wasxfail") else "failed"
        sizes = (f"{size / 2**20:.1f} MiB" for size in (peak, limit))
        over = tr("GPU memory peaked at {peak}, over its {limit}", *sizes)
        call.longrepr = "\n\n".join([over, *paragraphs(runs)[1:]])


def measure(item: pytest.Item, marker: pytest.Mark) -> list[pytest.TestReport]:
    limit = limit_of(marker)
    with tempfile.TemporaryDirectory(prefix="cuwhy-") as runs:
        reports = run_inside_cuwhy(item, runs)
        for each in reports:
            if each.when == "call":
                judge(each, limit, runs)
                reports[-1].user_properties = each.user_properties
    return reports


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    marker = item.get_closest_marker("gpu_memory")
    plugins = item.config.pluginmanager.get_plugins()
    if marker is None or any(isinstance(plugin, OneTest) for plugin in plugins):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    run = pytest.CallInfo.from_call(lambda: measure(item, marker), "call", KeyboardInterrupt)
    # The test before this one left its module's fixtures for this one to end.
    end = pytest.CallInfo.from_call(
        lambda: item.session._setupstate.teardown_exact(nextitem), "teardown", KeyboardInterrupt
    )
    own = [run, end] if run.excinfo else [end] if end.excinfo else []
    reports = [] if run.excinfo else run.result
    for each in [*reports, *(pytest.TestReport.from_item_and_call(item, call) for call in own)]:  # type: ignore[arg-type]
        item.ihook.pytest_runtest_logreport(report=each)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
