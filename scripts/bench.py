"""The measurements behind scripts/bench."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 9
NANOSECONDS_EACH = """
start=$(date +%s%N); for _ in $(seq {times}); do {command}; done
echo $((($(date +%s%N) - start) / {events}))e-9"""


def measure(command: list[str], is_recorded: bool) -> float:
    """Both sides run on the simulator; the bare one without the shim."""
    without_shim = [] if is_recorded else ["env", "-u", "LD_PRELOAD"]
    with tempfile.TemporaryDirectory() as out:
        launcher = [str(ROOT / "build/bin/cuwhy"), "run", "-q", "--out", out, "--simulate", "8G"]
        return float(subprocess.check_output([*launcher, *without_shim, *command]))


def repeated(command: str, times: int, events: int) -> list[str]:
    return ["bash", "-c", NANOSECONDS_EACH.format(command=command, times=times, events=events)]


def main() -> None:
    workloads = {
        "A host-bound PyTorch training step": [
            sys.argv[1],
            str(ROOT / "tests/jobs/timed_steps.py"),
        ],
        "Allocate and free, with native stacks": repeated(
            f"'{ROOT}/build/tests/jobs/stress' churn 1 100000", 1, 100000
        ),
        "Start a process that never uses CUDA": repeated("/bin/true", 300, 300),
    }
    # Waking the backward thread on another core takes a time that varies more than what we measure.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    order = random.Random(0)
    print("| Work | Bare | Added | Ratio | Quartiles |\n|-|-|-|-|-|")
    for name, command in workloads.items():
        rounds = [
            {side: measure(command, side) for side in order.sample([False, True], 2)}
            for _ in range(ROUNDS)
        ]
        low, _, high = statistics.quantiles(seconds[True] / seconds[False] for seconds in rounds)
        bare, recorded = (min(seconds[side] for seconds in rounds) for side in (False, True))
        print(
            f"| {name} | {bare * 1e6:.1f} µs | {(recorded - bare) * 1e6:.1f} µs "
            f"| {recorded / bare:.2f} | {low:.2f} to {high:.2f} |"
        )


if __name__ == "__main__":
    main()
