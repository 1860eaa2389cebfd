"""Signals and job control, at a real terminal."""

import os
import signal
import time

import pexpect
import pytest
from support import CUWHY

COUNTER = """
count = 0
def add(*_):
    global count
    count += 1
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, add)
if sys.argv[1:]:
    os.setpgid(0, 0)
print('ready', flush=True)
while count == 0:
    time.sleep(0.01)
time.sleep(0.6)
print('count', count, flush=True)
"""


@pytest.fixture(params=["", "run", "run --simulate 1G"], ids=["bare", "real", "simulated"])
def prefix(request):
    return request.param and f"{CUWHY} {request.param}"


@pytest.fixture
def shell(cuwhy):
    env = {**cuwhy.env, "PS1": "prompt> ", "TERM": "dumb", "HISTFILE": ""}
    options = {"cwd": cuwhy.folder, "env": env, "encoding": "utf-8", "timeout": 30, "echo": False}
    with pexpect.spawn("bash --norc --noediting", **options) as terminal:
        terminal.expect("prompt> ")
        yield terminal


def typed(cuwhy, prefix, code):
    return " ".join([prefix, *map(str, cuwhy.script(code))])


def test_ctrl_c_arrives_once(cuwhy, shell, prefix):
    shell.sendline(typed(cuwhy, prefix, COUNTER))
    shell.expect("ready")
    shell.sendintr()
    shell.expect(r"count (\d)")
    assert shell.match[1] == "1"


def test_ctrl_c_ends_a_loop_in_a_script(shell, prefix):
    job = "sh -c 'echo round; exec sleep 30'"
    shell.sendline(f'bash -c "for i in 1 2; do {prefix} {job}; done"')
    shell.expect("round")
    time.sleep(0.2)
    shell.sendintr()
    assert shell.expect(["prompt> ", "round"]) == 0
    shell.sendline("echo status $?")
    shell.expect("status 130")


def test_ctrl_z_stops_and_fg_resumes(cuwhy, shell, prefix):
    code = "print('ready', all(map(os.isatty, range(3)))); print('got', input()); sys.exit(4)"
    shell.sendline(typed(cuwhy, prefix, code))
    shell.expect("ready True")
    for _ in range(2):
        time.sleep(0.3)
        shell.sendcontrol("z")
        shell.expect("Stopped")
        shell.expect("prompt> ")
        shell.sendline("fg; echo status $?")
        shell.expect("job.py")
    time.sleep(0.3)
    shell.sendline("text")
    shell.expect("got text")
    shell.expect("status 4")


def test_a_background_job_stops_when_it_reads_the_terminal(cuwhy, shell, prefix):
    shell.sendline("set -b; " + typed(cuwhy, prefix, "print('got', input())") + " &")
    shell.expect("Stopped")
    shell.sendline("fg")
    time.sleep(0.3)
    shell.sendline("text")
    shell.expect("got text")


@pytest.mark.parametrize("leaves_group", [[], ["leave"]], ids=["in-group", "own-group"])
@pytest.mark.parametrize("target", ["launcher", "group"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_from_outside_arrives_once(cuwhy, number, target, leaves_group):
    command = [CUWHY, "run", *cuwhy.script(COUNTER), *leaves_group]
    with cuwhy.start(*command, start_new_session=True) as launcher:
        launcher.stdout.readline()
        os.kill(launcher.pid if target == "launcher" else -launcher.pid, number)
        assert launcher.communicate(timeout=30)[0] == "count 1\n"
    assert launcher.returncode == 0


def test_an_outside_stop_of_the_job_is_not_mirrored(cuwhy):
    with cuwhy.start(CUWHY, "run", "sh", "-c", "echo $$; sleep 0.5; exit 3") as launcher:
        job = int(launcher.stdout.readline())
        os.kill(job, signal.SIGSTOP)
        time.sleep(0.3)
        os.kill(job, signal.SIGCONT)
        launcher.communicate(timeout=30)
    assert launcher.returncode == 3
