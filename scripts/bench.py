"""The measurements behind scripts/bench."""

import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 7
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
    order = random.Random(0)
    print("| Work | Bare | Added | Ratio | Spread |\n|-|-|-|-|-|")
    for name, command in workloads.items():
        rounds = [
            {side: measure(command, side) for side in order.sample([False, True], 2)}
            for _ in range(ROUNDS)
        ]
        ratios = [seconds[True] / seconds[False] for seconds in rounds]
        bare = statistics.median(seconds[False] for seconds in rounds)
        added = statistics.median(seconds[True] - seconds[False] for seconds in rounds)
        print(
            f"| {name} | {bare * 1e6:.1f} µs | {added * 1e6:.1f} µs "
            f"| {statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |"
        )


if __name__ == "__main__":
    main()
