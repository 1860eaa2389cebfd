"""The measurements behind scripts/bench. docs/performance.md has the method."""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Callable

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))
import engines  # noqa: E402

CUWHY = str(ROOT / "build/bin/cuwhy")
STEPS = str(ROOT / "tests/jobs/timed_steps.py")
STACKS = str(ROOT / "tests/jobs/many_stacks.py")
ALLOCATIONS = str(ROOT / "build/tests/jobs/timed_allocations")
BARE = ["env", "-u", "LD_PRELOAD"]
SIMULATED = (CUWHY, "run", "-q", "--simulate=8G", "--allow-writes")
# Without -q, a leak is watched for while the job runs.
WARNING = tuple(word for word in SIMULATED if word != "-q")
QUICK = ("env", f"LD_LIBRARY_PATH={ROOT}/build/tests/jobs/quick", CUWHY, "run", "-q")
MIB = 1 << 20
STARTS = """while read -r count; do
  start=$EPOCHREALTIME; for ((i = 0; i < count; i++)); do /bin/true; done
  echo "$(((${EPOCHREALTIME/[.,]/} - ${start/[.,]/}) * 1000 / count))e-9"
done"""
RANKS = """for ((rank = 0; rank < $1; rank++)); do
  echo "$2" | RANK=$rank "$0" cuda 1 1 >/dev/null & pids+=($!)
done; for pid in "${pids[@]}"; do wait "$pid" || exit; done"""

Options = argparse.Namespace
Worker = Callable[[int], list[float]]
Samples = dict[str, list[float]]
order = random.Random(0)


@contextmanager
def worker(command: list[str], out: str) -> Iterator[Worker]:
    """A job that answers each count with a line of figures. Its dump goes into `out`."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, cwd=out) as job:

        def ask(count: int) -> list[float]:
            assert job.stdin
            assert job.stdout
            print(count, file=job.stdin, flush=True)
            line = next(line for line in job.stdout if line[0] in "=0123456789")
            return [float(word) for word in line.lstrip("=").split()]

        yield ask
        job.communicate()


@contextmanager
def warm_workers(sides: dict[str, list[str]], count: int) -> Iterator[dict[str, Worker]]:
    with ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryDirectory())
        workers = {name: stack.enter_context(worker(sides[name], out)) for name in sides}
        for ask in workers.values():
            ask(count)
        yield workers


def turns(sides: dict[str, list[str]], rounds: int) -> Iterator[str]:
    for _ in range(rounds):
        yield from order.sample(list(sides), len(sides))


def interleave(sides: dict[str, list[str]], count: int) -> Samples:
    """Where a process's memory lies changes its speed, so each side is started several times."""
    samples: Samples = {name: [] for name in sides}
    for _ in range(5):
        with warm_workers(sides, 3 * count) as workers:
            for name in turns(sides, 20):
                samples[name].append(workers[name](count)[0])
    return samples


def mean_steps(sides: dict[str, list[str]], options: Options, steps_each: int = 4) -> Samples:
    """One figure for each start. A shared machine's speed changes many times a second, so turns
    are short and many; the mean still counts the work that a recorder does now and then."""
    samples: Samples = {name: [] for name in sides}
    for _ in range(options.starts):
        steps: Samples = {name: [] for name in sides}
        # Until the ring is full, nothing is packed or written.
        with warm_workers(sides, 15 * steps_each) as workers:
            for name in turns(sides, options.turns):
                workers[name](1)  # the other sides have emptied the caches
                steps[name].append(workers[name](steps_each)[0])
        for name in sides:
            samples[name].append(statistics.mean(steps[name]))
    return samples


def row(work: str, values: list[float], form: str, target: str = "") -> None:
    low, middle, high = (form.format(value) for value in statistics.quantiles(values))
    print(f"| {work} | {middle} | {low} to {high} | {target} |", flush=True)


def added(samples: Samples, side: str, bare: str = "bare") -> list[float]:
    return [a - b for a, b in zip(samples[side], samples[bare])]


def ratios(above: list[float], below: list[float]) -> list[float]:
    return [a / b for a, b in zip(above, below)]


def record_steps(python: str, out: str, steps: int, cuwhy: str = CUWHY) -> None:
    os.makedirs(out, exist_ok=True)
    with worker(
        [cuwhy, *SIMULATED[1:], "--out=.", "--max-log=unlimited", python, STEPS], out
    ) as ask:
        ask(steps)


def events_in_a_step(python: str) -> int:
    counts = []
    for steps in (2, 3):
        with tempfile.TemporaryDirectory() as out:
            record_steps(python, out, steps)
            counts.append(subprocess.check_output([CUWHY, "log", out]).count(b"\n"))
    return counts[1] - counts[0]


def cost_of(*command: str) -> tuple[float, float]:
    """Its seconds of CPU, and its MiB of memory."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
        _, status, usage = os.wait4(job.pid, 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def training(options: Options) -> None:
    job = [options.python, STEPS]
    sides = {"bare": BARE + job, "cuwhy": job, "peer": [*BARE, *job, "peer"]}
    samples = mean_steps({name: [*WARNING, *sides[name]] for name in sides}, options)
    row("Training step, bare", [1e3 * each for each in samples["bare"]], "{:.2f} ms")
    row("with cuwhy", ratios(samples["cuwhy"], samples["bare"]), "{:.3f}", "1.05")
    row("with PyTorch's recorder", ratios(samples["peer"], samples["bare"]), "{:.3f}")
    shares = ratios(added(samples, "cuwhy"), added(samples, "peer"))
    row("what cuwhy adds, over what that adds", shares, "{:.2f}", "0.5")
    events = events_in_a_step(options.python)
    each = [1e9 * seconds / events for seconds in added(samples, "cuwhy")]
    row(f"added for each of its {events} events", each, "{:.0f} ns")


def compare_step(name: str, job: list[str], options: Options, steps_each: int, target: str) -> None:
    sides = {"bare": [*WARNING, *BARE, *job], "cuwhy": [*WARNING, *job]}
    samples = mean_steps(sides, options, steps_each)
    row(f"{name}, bare", [1e3 * each for each in samples["bare"]], "{:.2f} ms")
    row("with cuwhy", ratios(samples["cuwhy"], samples["bare"]), "{:.3f}", target)


def paddle(options: Options) -> None:
    subprocess.check_call([ROOT / "scripts/setup", "paddle"])
    with tempfile.TemporaryDirectory() as folder:
        variables = map("=".join, engines.paddle_environment(Path(folder)).items())
        job = [str(engines.PADDLE), str(ROOT / "tests/jobs/timed_paddle_steps.py")]
        compare_step("Paddle's step", ["env", *variables, *job], options, 4, "1.05")


def jax(options: Options) -> None:
    subprocess.check_call([ROOT / "scripts/setup", "engines"])
    # Choosing kernels takes a while at each start, and changes nothing here.
    job = ["env", "XLA_FLAGS=--xla_gpu_autotune_level=0", str(engines.JAX[0])]
    job.append(str(ROOT / "tests/jobs/timed_jax_steps.py"))
    compare_step("JAX's step", [*job, "transformer"], options, 20, "1.05")
    compare_step("JAX's shortest step", [*job, "perceptron"], options, 100, "")


def allocation(_: Options) -> None:
    kinds = {
        "one thread": (QUICK, "malloc", "1", "0"),
        "100,000 blocks alive": (QUICK, "malloc", "1", "100000"),
        "8 threads": (QUICK, "malloc", "8", "0"),
        "on the simulator": (SIMULATED, "mapped", "1", "0"),
    }
    for name, (launcher, peers_work, threads, alive) in kinds.items():
        ours = [ALLOCATIONS, "cuda", threads, alive]
        theirs = [ALLOCATIONS, peers_work, threads, "0"]
        sides = {
            "cuwhy": [*launcher, "--cap=7G", *ours],
            "bare": [*launcher, "--cap=7G", *BARE, *ours],
            "heaptrack": [*QUICK, *BARE, "heaptrack", *theirs],
            "malloc": [*QUICK, *BARE, *theirs],
        }
        samples = interleave(sides, 40_000 if launcher == QUICK else 16_000)
        cost, peer = added(samples, "cuwhy"), added(samples, "heaptrack", "malloc")
        row(f"Allocate and free, {name}: added", [1e9 * each for each in cost], "{:.0f} ns")
        row("added by heaptrack", [1e9 * each for each in peer], "{:.0f} ns")
        row("ours over that", ratios(cost, peer), "{:.2f}", "1")


def start(_: Options) -> None:
    job = ["env", "-u", "LD_AUDIT", "bash", "-c", STARTS]
    samples = interleave({"bare": [*SIMULATED, *BARE, *job], "cuwhy": [*SIMULATED, *job]}, 20)
    milliseconds = [1e3 * each for each in added(samples, "cuwhy")]
    row("Added to the start of a process", milliseconds, "{:.2f} ms", "1 ms")


def memory(_: Options) -> None:
    for alive in (0, 100_000):
        job = [ALLOCATIONS, "cuda", "1", str(alive)]
        with (
            tempfile.TemporaryDirectory() as out,
            worker([*QUICK, *BARE, *job], out) as bare,
            worker([*QUICK, "--cap=7G", *job], out) as ask,
        ):
            base = bare(1000)[1]
            early, late = ((ask(count)[1] - base) / MIB for count in (100_000, 2_000_000))
        figures = f"{early:.1f} MiB | {late:.1f} MiB twenty times later"
        print(f"| Memory in the job, {alive:,} blocks alive | {figures} | 32 MiB |", flush=True)


def watch(options: Options) -> None:
    """The share of a core that `watch` takes in a terminal, beside a job that never waits."""
    with (
        tempfile.TemporaryDirectory() as out,
        worker([*WARNING, options.python, STEPS], out) as ask,
    ):
        ask(10)
        keyboard, terminal = os.openpty()
        env = {**os.environ, "TERM": "xterm"}
        view = subprocess.Popen([CUWHY, "watch"], stdin=terminal, stdout=terminal, cwd=out, env=env)
        os.set_blocking(keyboard, False)
        looks = []
        for _ in range(9):
            ask(1000)
            with suppress(BlockingIOError):
                os.read(keyboard, MIB)
            ticks = Path(f"/proc/{view.pid}/stat").read_text().split()[13:15]
            looks.append((sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), time.monotonic()))
        os.write(keyboard, b"q")
        view.wait()
    shares = [(b[0] - a[0]) / (b[1] - a[1]) for a, b in zip(looks, looks[1:])]
    row("`watch`, as a share of one core", shares, "{:.1%}", "5%")


def analyzer(options: Options) -> None:
    with tempfile.TemporaryDirectory() as top:
        steps = int(10**7 * options.scale) // events_in_a_step(options.python) + 1
        record_steps(options.python, f"{top}/long", steps)
        record_steps(options.python, f"{top}/short", steps // 10)
        record = ["--max-log=unlimited", "--out"]
        stacks = str(int(40_000 * options.scale))
        subprocess.check_call([*SIMULATED, *record, f"{top}/stacks", "python3", STACKS, stacks])
        for ranks in ("16", "160"):
            job = ["bash", "-c", RANKS, ALLOCATIONS, ranks, str(int(20_000 * options.scale))]
            subprocess.check_call([*QUICK, *record, f"{top}/{ranks}", *job])

        dumps = ("long", "short", "stacks", "16", "160")
        sides = {name: [CUWHY, "explain", f"{top}/{name}"] for name in dumps}
        sides["perfetto"] = [CUWHY, "export", "--format=perfetto", "-o", "-", f"{top}/long"]
        sides["last"] = [CUWHY, "log", "--last=20", f"{top}/long"]
        sides["diff"] = [CUWHY, "diff", f"{top}/long", f"{top}/long"]
        if options.against:
            # An older cuwhy may not read the newest format.
            record_steps(options.python, f"{top}/old", steps, options.against)
            sides["old"] = [options.against, "explain", f"{top}/old"]
        seconds: Samples = {name: [] for name in sides}
        resident: Samples = {name: [] for name in sides}
        for name in turns(sides, 5):
            cpu, mebibytes = cost_of(*sides[name])
            seconds[name].append(cpu)
            resident[name].append(mebibytes)

    def over(work: str, above: str, below: str, target: str) -> None:
        row(work, ratios(seconds[above], seconds[below]), "{:.2f}", target)

    row(f"`explain` on {10**7 * options.scale:,.0f} events", seconds["long"], "{:.2f} s", "3 s")
    if options.against:
        over("over the older cuwhy", "long", "old", "0.5")
    over("over a tenth of the events", "long", "short", "12")
    row("its memory", resident["long"], "{:.0f} MiB", "500 MiB")
    over("Perfetto export, over `explain`", "perfetto", "long", "10")
    over("`log --last 20`, over `explain`", "last", "long", "1")
    over("`diff` of two such dumps, over `explain`", "diff", "long", "2.5")
    row(f"`explain` on {stacks} distinct live stacks", resident["stacks"], "{:.0f} MiB", "150 MiB")
    over("`explain` on 160 ranks, over 16", "160", "16", "12")


def main() -> None:
    steps = training, paddle, jax
    parts = {part.__name__: part for part in (*steps, allocation, start, memory, watch, analyzer)}
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("python", help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument(
        "--against",
        metavar="CUWHY",
        type=os.path.abspath,
        help="an older build to compare `explain` with",
    )
    parser.add_argument("--scale", type=float, default=1, help="of the analyzer's dumps")
    parser.add_argument("--starts", type=int, default=11, help="of each side of a step")
    # With many more, JAX's history is full before the end, and its cost is no longer measured.
    parser.add_argument("--turns", type=int, default=400, help="of each side after a start")
    options = parser.parse_args()
    cores = os.sched_getaffinity(0)
    print("| Work | Median | Quartiles | At most |\n|-|-|-|-|")
    for name in options.only or parts:
        # The time to wake the backward thread on another core varies more than what we measure.
        os.sched_setaffinity(0, {min(cores)} if parts[name] in steps else cores)
        parts[name](options)


if __name__ == "__main__":
    main()
