"""A running job: the warning of `cuwhy run`, and `cuwhy watch`."""

import contextlib
import re

import pytest
from support import CUWHY, JOBS, assert_one_line, line_of, torch_python, wait_until

JOB = JOBS / "everyday.py"


@contextlib.contextmanager
def running(cuwhy, *words):
    command = [CUWHY, "run", "--simulate=40G", torch_python("2.11"), JOB, "slow", "steps=9000"]
    with cuwhy.start(*command, *words) as job:
        try:
            wait_until(lambda: cuwhy("explain").returncode == 0)
            yield job
        finally:
            job.terminate()


def test_a_leak_is_told_while_there_is_time_and_only_once(cuwhy):
    with running(cuwhy, "leak") as job:
        warning = job.stderr.readline()
        assert job.poll() is None
        job.terminate()
        assert "warning" not in job.stderr.read()
    assert f"everyday.py:{line_of(JOB, 'history.append')}" in warning
    # 4 MiB a step, with about 38 GiB to go.
    assert 9000 < int(re.search(r"step ([\d,]+)", warning)[1].replace(",", "")) < 10000


def test_a_steady_job_gets_no_warning(cuwhy):
    result = cuwhy.simulate("4G", torch_python("2.11"), JOB, "slow", "steps=100")
    assert len(result.stderr.splitlines()) == 1, result.stderr


@pytest.mark.parametrize(
    ("language", "labels"),
    [("en", ["Warning", "Growing", "History", "Holders"]), ("zh", ["警告", "增长", "历史"])],
)
def test_in_tmux(cuwhy, language, labels):
    def tmux(*words):
        return cuwhy.bare("tmux", "-u", "-f", "/dev/null", "-S", "socket", *words).stdout

    def shows(*parts):
        wait_until(lambda: all(part in tmux("capture-pane", "-p") for part in parts), 60)

    with running(cuwhy, "leak"):
        command = f"{CUWHY} watch --lang {language}; echo ended with $?; read line"
        tmux("new-session", "-d", "-x", "100", "-y", "40", command)
        try:
            shows(*labels, "+4.00 MiB", "*.weight", "█")
            first = tmux("capture-pane", "-p")
            print(first)
            wait_until(lambda: tmux("capture-pane", "-p") != first)
            tmux("resize-window", "-x", "50", "-y", "12")
            shows(labels[0])
            tmux("send-keys", "q")
            shows("ended with 0")
        finally:
            tmux("kill-server")


def test_without_a_terminal_it_prints_lines_and_ends_with_the_job(cuwhy):
    with running(cuwhy, "leak") as job, cuwhy.start(CUWHY, "watch") as watch:
        lines = []
        while not lines or "warning" not in lines[-1]:
            lines.append(watch.stdout.readline())
            assert lines[-1]
        job.terminate()
        rest = watch.stdout.read()
    assert watch.returncode == 0
    assert re.search(r"step \d+, .* of 40.0 GiB on GPU 0", "".join(lines))
    assert "\x1b" not in "".join(lines) + rest
    assert "Holders" in rest


def test_with_no_run(cuwhy):
    assert_one_line(cuwhy("watch"), 2, "cuwhy-runs")
