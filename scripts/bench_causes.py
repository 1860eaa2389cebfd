"""Runs seeded jobs that each have one known memory fault, and prints the confusion table.

A job's healthy twin is measured first, and the GPU is sized from that, so the fault alone is what
makes the job fail.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CUWHY = str(ROOT / "build/bin/cuwhy")
MIB = 1 << 20


def gpu_for(pool: float) -> float:
    """Adds the simulator's context, and a cuBLAS handle."""
    return pool + 8 * MIB + min(300 * MIB, (pool + 8 * MIB) / 15)


@dataclass
class Run:
    cause: str
    job: list[str]
    gpu: float
    options: list[str] = field(default_factory=list)
    ranks: int = 1

    def launch(self, python: str, out: str) -> "subprocess.CompletedProcess[str]":
        gpu = f"{int(self.gpu) // MIB}Mx{self.ranks}"
        torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={self.ranks}"]
        job = [python, *(torchrun if self.ranks > 1 else []), str(ROOT / "tests/jobs/trouble.py")]
        command = [CUWHY, "run", "-q", "--out", out, "--simulate", gpu, *self.options]
        return subprocess.run([*command, *job, *self.job], capture_output=True, text=True)


@dataclass
class Twin:
    job: list[str]
    length: int
    parameters: int
    peak: int
    reserved: int


def measure_twin(seed: int, is_mostly_model: bool, python: str) -> Twin:
    pick = random.Random(seed).choice
    length = pick([16, 32] if is_mostly_model else [128, 256, 384, 512])
    optimizers = ["Adam", "AdamW"] + ([] if is_mostly_model else ["SGD", "Momentum", "RMSprop"])
    settings = {
        "model": pick(["mlp", "conv", "transformer"]),
        "optimizer": pick(optimizers),
        "width": pick([2048, 2560, 3072] if is_mostly_model else [256, 512, 768]),
        "depth": pick([3, 4, 5] if is_mostly_model else [4, 6, 8, 12]),
        "batch": pick([1, 2, 4] if is_mostly_model else [96, 128, 200, 256]),
        "length": length,
    }
    job = [f"--{name}={value}" for name, value in settings.items()]
    job += pick([[], [] if is_mostly_model else ["--half"]])
    with tempfile.TemporaryDirectory() as out:
        result = Run("none", job, 1 << 40).launch(python, out)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return Twin(job, length, *map(int, result.stdout.split()))


def make_runs(seed: int, python: str) -> list[Run]:
    chance = random.Random(seed)
    between = chance.uniform
    data, model = (measure_twin(2 * seed + kind, bool(kind), python) for kind in (0, 1))

    def roomy() -> float:
        return gpu_for(data.reserved * between(1.15, 1.5))

    def faulty(cause: str, gpu: float, fault: str, amount: float = 0, steps: int = 4) -> Run:
        return Run(
            cause, [*data.job, f"--fault={fault}", f"--amount={amount}", f"--steps={steps}"], gpu
        )

    pool = data.reserved * between(1.15, 1.5)
    gpu = gpu_for(pool)
    short = data.peak * between(0.35, 0.85)
    runs = [
        Run("gpu-too-small", data.job, gpu_for(data.peak * between(0.35, 0.85))),
        Run("cap-reached", data.job, gpu, [f"--cap={int(gpu - pool + short) // MIB}M"]),
        faulty("framework-limit", gpu, "fraction", short / gpu),
        Run(
            "other-processes",
            data.job,
            gpu,
            [f"--sim-neighbour=python={int(pool - 0.8 * short) // MIB}M"],
        ),
        faulty(
            "fragmentation",
            gpu,
            "fragment",
            (pool - 4 * data.parameters - 40 * MIB) / between(6.8, 8.2),
        ),
        faulty("leak", roomy(), "leak", steps=2000),
        faulty("graph-kept-in-eval", roomy(), "evaluate"),
        faulty("input-grew", roomy(), "grow", data.length * chance.choice([2, 3, 5])),
        faulty("giant-allocation", gpu, "giant", (gpu * between(1.1, 20) / 4) ** 0.5),
        faulty("preallocation", roomy(), "preallocate", chance.choice([0.75, 0.9])),
        Run("optimizer-state", model.job, gpu_for(model.parameters * between(2.2, 3.8))),
        Run(
            "checkpoint-load",
            [*model.job, "--fault=checkpoint"],
            gpu_for(model.reserved * 1.02),
        ),
        faulty("pinned-host-memory", roomy(), "pin"),
        faulty("ranks-on-one-gpu", gpu, "gpu0", (gpu - data.peak) * 0.55),
    ]
    runs[-2].options.append("--sim-fault=cuMemHostAlloc=CUDA_ERROR_OUT_OF_MEMORY")
    runs[-1].ranks = 2
    for run in runs:
        if run.cause != "other-processes" and chance.random() < 0.5:
            harmless = int(run.gpu * between(0.01, 0.08)) // MIB
            run.gpu += harmless * MIB
            run.options.append(f"--sim-neighbour=Xorg={harmless}M")
    return runs


def judge(run: Run, python: str) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as out:
        # Now and then a job survives its fault, and then the right verdict is that it did.
        if run.launch(python, out).returncode == 0:
            run.cause = "none"
        verdict = json.loads(subprocess.check_output([CUWHY, "explain", "--json", out]))["verdict"]
    if verdict["cause"] != run.cause:
        print(f"{verdict['cause']} ({verdict['confidence']}) for {run}", file=sys.stderr)
    return verdict["cause"], verdict["confidence"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench causes", description=__doc__)
    parser.add_argument("python", help=argparse.SUPPRESS)
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--rounds", type=int, default=8, help="each has a job for every cause")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.rounds)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        rounds = pool.map(lambda seed: make_runs(seed, options.python), seeds)
        runs = [run for each in rounds for run in each]
        verdicts = list(pool.map(lambda run: judge(run, options.python), runs))

    table: dict[str, Counter[tuple[str, str]]] = {}
    for run, verdict in zip(runs, verdicts):
        table.setdefault(run.cause, Counter())[verdict] += 1
    print("| Fault | Proven | Likely | Possible | Taken for |\n|-|-|-|-|-|")
    for cause, counts in table.items():
        right = (str(counts[cause, level]) for level in ("proven", "likely", "possible"))
        wrong = (f"{n} {named} ({level})" for (named, level), n in counts.items() if named != cause)
        print(f"| {cause} | {' | '.join(right)} | {', '.join(wrong)} |")
    mistakes = [level for run, (named, level) in zip(runs, verdicts) if named != run.cause]
    share = 1 - len(mistakes) / len(runs)
    print(f"\n{share:.1%} of {len(runs)} right; {mistakes.count('proven')} wrong and proven")
    sys.exit(share < 0.95 or "proven" in mistakes)


if __name__ == "__main__":
    main()
