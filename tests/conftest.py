import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

pytest.register_assert_rewrite("support", "cures")

from support import BUILD, Cuwhy  # noqa: E402

# A background command starts with SIGINT ignored, and under nohup SIGHUP. Jobs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# The slow tier: what takes long, or needs more than `scripts/setup quick-tests` installs. Each
# entry is the start of a test's id. They run first and in this order, so put the longest on top.
SLOW = [
    "test_scripts.py",
    "clusters/",
    "launch/test_storage.py",
    "daily/",
    "frameworks/",
    "read/test_long_runs.py",
    "fix/",
    "fit/",
    "cap/test_ranks.py",
    "cap/test_charges.py",
    "causes/test_desktop_card.py",
    "causes/test_founding_reports.py",
    "causes/test_memory_causes.py",
    "causes/test_keepers.py",
    "causes/test_savings.py",
    "causes/test_growth_causes.py",
    "causes/test_healthy_jobs.py",
    "causes/test_refusals.py",
    "causes/test_host_causes.py",
    "simulator/test_driver_traits.py",
    "simulator/test_libraries.py",
    "simulator/test_invented_values.py",
    "simulator/test_workspaces.py",
    "launch/test_network_guard.py",
    "shim/test_real_driver.py",
    "shim/test_real_libraries.py",
    "shim/test_failure_hooks.py",
    "report/test_secrets.py",
    "report/test_export.py",
    "report/test_page.py",
    "report/test_command_line.py::test_completion",
    "read/test_damage.py",
    "read/test_dump.py::test_a_hundred_million_calls",
    "cap/test_neighbours.py::test_a_slow_nvml",
    "read/test_statuses.py",
    "read/test_survival.py",
    "read/test_pasted.py::test_pytorchs_own_text",
    "doctor/test_doctor.py::test_nvidias_own_libraries",
]


def rank_among_slow(test):
    name = test.nodeid.removeprefix("tests/")
    return next((rank for rank, start in enumerate(SLOW) if name.startswith(start)), len(SLOW))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=rank_among_slow)
    for test in items:
        if rank_among_slow(test) < len(SLOW):
            test.add_marker("slow")


@pytest.fixture
def cuwhy(tmp_path):
    return Cuwhy(tmp_path)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium")


@pytest.fixture
def ordinary_user():
    """A folder, and a way to run cuwhy in it without root, whoever runs the tests."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, top / part)
        shutil.copy(BUILD / "tests/jobs/trainer13", top)
        user = Cuwhy(top / "work")
        user.folder.mkdir()
        user.env.update(HOME=str(user.folder), PATH="/usr/bin:/bin")
        become = []
        if os.geteuid() == 0:
            os.chown(user.folder, 54321, 54321)
            become = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
        yield user, become, top / "bin/cuwhy"
