"""The checks behind scripts/gpu-check."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

from find_cuda import driver_major, torch_python

ROOT = Path(__file__).resolve().parent.parent
CUWHY = ROOT / "build/bin/cuwhy"
JOBS = ROOT / "tests/jobs"
BUILT_JOBS = ROOT / "build/tests/jobs"
MIB = 1 << 20
SECONDS_IN_ALL = 280
SECONDS_A_JOB = 60
ABSENT = "n/a: "


class Absent(Exception):
    """This machine lacks what a check needs."""


@dataclass
class Run:
    output: str
    exit_code: int
    report: dict[str, Any]
    calls: list[dict[str, Any]]

    def answer(self) -> str:
        if self.exit_code != 0:
            raise RuntimeError(self.report["verdict"]["summary"])
        return self.output

    def peak(self) -> int:
        return max(process["peak"] or 0 for process in self.report["processes"])


@dataclass
class Machine:
    """The GPU, or the simulator."""

    options: list[str]
    major: int | None  # of a cudart and cuBLAS that can be loaded
    library_path: str
    torch: Path | None
    deadline: float
    total: int = 0

    def run(self, *command: object, has_own_libraries: bool = False, cap: str = "") -> Run:
        seconds = min(SECONDS_A_JOB, self.deadline - time.monotonic())
        if seconds <= 0:
            raise RuntimeError("out of time")
        environment = dict(os.environ)
        if cap:
            environment["CUWHY_CAP"] = cap
        if not has_own_libraries:
            environment["LD_LIBRARY_PATH"] = self.library_path
        with tempfile.TemporaryDirectory() as out:

            def cuwhy(*arguments: object) -> subprocess.CompletedProcess[str]:
                words = [str(word) for word in (CUWHY, *arguments)]
                return subprocess.run(
                    words, capture_output=True, text=True, env=environment, timeout=seconds
                )

            job = cuwhy("run", "--out", out, *self.options, "--", *command)
            report = json.loads(cuwhy("explain", "--json", out).stdout)
            calls = cuwhy("log", "--json", "--call", "cu*", out).stdout.splitlines()
        return Run(job.stdout.strip(), job.returncode, report, [json.loads(c) for c in calls])

    def libraries(self) -> int:
        if self.major is None:
            raise Absent("no cudart and cuBLAS")
        return self.major

    def probe(self, name: str, major: int = 0, cap: str = "") -> Run:
        return self.run(sys.executable, JOBS / "probes.py", name, major, cap=cap)

    def trainer(self, batch: int) -> Run:
        return self.run(BUILT_JOBS / f"trainer{self.libraries()}", batch)

    def train(self, batch: int) -> Run:
        if self.torch is None:
            raise Absent("no PyTorch")
        return self.run(self.torch, JOBS / "train.py", batch, has_own_libraries=True)

    def oversized_batch(self) -> int:
        return self.total // (4 * 4096 * 4)


def cause_of(run: Run) -> str:
    return str(run.report["verdict"]["cause"])


def compare(recorded: int, counted: int, allowance: int) -> str:
    if abs(recorded - counted) <= allowance:
        return "equal"
    return f"recorded {recorded / MIB:.1f} MiB, counted {counted / MIB:.1f} MiB"


def routes(machine: Machine, probe: str) -> str:
    run = machine.probe(probe)
    return compare(run.peak(), int(run.answer()), 8 * MIB)


def torch_reserved(machine: Machine) -> str:
    run = machine.train(64)
    own = sum(
        holder["bytes"]
        for holder in run.report["holders"]
        if any(
            f"/lib{n}" in f.get("object", "") for f in holder["stack"] for n in ("cublas", "cudnn")
        )
    )
    return compare(run.peak() - own, int(run.answer().split()[-1]), 0)


def capped_torch(machine: Machine) -> str:
    if machine.torch is None:
        raise Absent("no PyTorch")
    job = "import torch; print(torch.cuda.get_device_properties(0).total_memory >> 20)"
    job += "; torch.empty(1 << 29, device='cuda')"
    run = machine.run(machine.torch, "-c", job, has_own_libraries=True, cap="1.5G")
    return f"{run.output} MiB, {cause_of(run)}"


def fit_covers_peak(machine: Machine) -> str:
    run = machine.train(20000)
    run.answer()
    with tempfile.TemporaryDirectory() as out:
        command = [CUWHY, "fit", "--json", "--out", out, machine.torch, JOBS / "train.py", 20000]
        answer = subprocess.run(list(map(str, command)), capture_output=True, timeout=SECONDS_A_JOB)
    needs = json.loads(answer.stdout)["needs"]
    used = run.peak() + (run.report["memory"]["context"] or 0)
    return (
        "covered" if used <= needs <= used + 1024 * MIB else f"{needs // MIB} for {used // MIB} MiB"
    )


def own_entry(machine: Machine) -> str:
    report = machine.probe("capture").report
    pids = {process["pid"] for process in report["processes"]}
    is_neighbour = any(neighbour["pid"] in pids for neighbour in report["neighbours"])
    return "measured" if report["memory"]["context"] and not is_neighbour else "missed"


def failed_kernels(machine: Machine) -> str:
    return ", ".join(machine.probe("bad_launch").report["failure"]["last_kernels"])


def entry_point(machine: Machine) -> str:
    run = machine.probe("entry_point", machine.libraries())
    is_seen = any(call["args"].get("bytesize") == 123456 for call in run.calls)
    return "hooked" if run.answer() == "0" and is_seen else "missed"


def static_runtime(machine: Machine, major: int) -> str:
    if machine.options:
        raise Absent("needs a real driver")
    if major > (driver_major() or 0):
        raise Absent("the driver is older")
    run = machine.run(BUILT_JOBS / f"static_runtime{major}")
    run.answer()
    return " ".join(call["call"] for call in run.calls if call["call"].startswith("cuMem"))


def inner_matmuls(machine: Machine) -> str:
    run = machine.probe("gemms", machine.libraries())
    run.answer()
    outer = [
        after["call"]
        for call, after in zip(run.calls, run.calls[1:])
        if call["call"] == "cublasLtMatmul" and call["depth"] > after["depth"]
    ]
    return ", ".join(outer) or "none"


Check = Callable[[Machine], str]

# With what each must give.
PROMISES: list[tuple[str, Check, str]] = [
    ("C++ trainer, through wrapped pointers", lambda m: m.trainer(64).answer(), "trained"),
    ("C++ trainer, too large", lambda m: cause_of(m.trainer(m.oversized_batch())), "gpu-too-small"),
    ("Every route, against the driver (8 MiB)", lambda m: routes(m, "routes_by_driver"), "equal"),
    ("Every route, against NVML (8 MiB)", lambda m: routes(m, "routes_by_nvml"), "equal"),
    ("Legal GEMMs", lambda m: m.probe("gemms", m.libraries()).answer(), "(0, 0, 0, 0)"),
    ("Short lda", lambda m: cause_of(m.probe("short_lda", m.libraries())), "gemm-bad-argument"),
    ("Kernels at a failed launch", failed_kernels, "second, first"),
    ("A graph capture survives", lambda m: m.probe("capture").answer(), "0"),
    ("A capture under a cap", lambda m: m.probe("capture", cap="2G").answer(), "0"),
    ("The job's context, through NVML", own_entry, "measured"),
    ("PyTorch under a cap", capped_torch, "1536 MiB, cap-reached"),
    ("cudaGetDriverEntryPoint's answer", entry_point, "hooked"),
    (
        "Static cudart 12: cudaMalloc's calls",
        lambda m: static_runtime(m, 12),
        "cuMemAlloc cuMemFree",
    ),
    (
        "Static cudart 13: cudaMalloc's calls",
        lambda m: static_runtime(m, 13),
        "cuMemAlloc cuMemFree",
    ),
    ("Context reset spares", lambda m: m.probe("reset_spares").answer(), "both"),
    ("PyTorch's reserved bytes", torch_reserved, "equal"),
    ("`fit`, against the peak and the context (1 GiB)", fit_covers_peak, "covered"),
    ("PyTorch, too large", lambda m: cause_of(m.train(m.oversized_batch())), "gpu-too-small"),
]

# The simulator's guesses, beside the truth.
FACTS: list[tuple[str, Check]] = [
    ("A context takes", lambda m: m.probe("context_size").answer()),
    ("Bytes asked: bytes taken", lambda m: m.probe("rounding").answer()),
    ("NVML's v2 `used`, and reserved", lambda m: m.probe("nvml_used").answer()),
    ("cuBLAS's statuses", lambda m: m.probe("validation_order", m.libraries()).answer()),
    ("GEMMs that call cublasLtMatmul", inner_matmuls),
    ("PyTorch's peak", lambda m: f"{m.train(64).peak() // MIB} MiB"),
]


def attempt(check: Check, machine: Machine) -> str:
    try:
        return check(machine)
    except Absent as reason:
        return f"{ABSENT}{reason}"
    except (RuntimeError, subprocess.TimeoutExpired, LookupError, TypeError, ValueError) as error:
        return f"error: {error}"


def find_libraries(cache: Path, torch: Path | None, newest: int) -> tuple[int | None, str]:
    """The newest major whose cudart and cuBLAS both load, and the search path for them."""
    folders = [
        *cache.glob("cuda-*/lib"),
        *cache.glob("cublas-*/lib"),
        Path("/usr/local/cuda/lib64"),
    ]
    if torch is not None:
        folders += torch.parent.parent.glob("lib/python*/*-packages/nvidia/*/lib")
    path = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, folders)]))
    for major in range(min(newest, 13), 10, -1):
        environment = {**os.environ, "LD_LIBRARY_PATH": path}
        command = ["ldd", str(BUILT_JOBS / f"trainer{major}")]
        listed = subprocess.run(command, capture_output=True, text=True, env=environment)
        if listed.returncode == 0 and "not found" not in listed.stdout:
            return major, path
    return None, path


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu-check")
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--dry-run", action="store_true", help="put the simulator in the GPU's place"
    )
    options = parser.parse_args()
    deadline = time.monotonic() + SECONDS_IN_ALL

    newest = 13 if options.dry_run else driver_major()
    if newest is None:
        sys.exit("gpu-check: no GPU can be used here; --dry-run tries the checks on the simulator")
    torch = torch_python(options.cache)
    major, path = find_libraries(options.cache, torch, newest)
    gpu = Machine(["--simulate", "8G"] if options.dry_run else [], major, path, torch, deadline)
    inventory = gpu.probe("capture").report
    if not inventory["gpus"]:
        sys.exit(f"gpu-check: cuwhy recorded no GPU: {inventory['verdict']['summary']}")
    card = inventory["gpus"][0]
    gpu.total = card["total"]
    simulator = Machine(["--simulate", f"{gpu.total}B"], major, path, torch, deadline, gpu.total)

    print(f"{card['name']}, {gpu.total // MIB} MiB, driver for CUDA {newest}, libraries {major}\n")
    print(
        f"| Check | {'Dry run, not a GPU' if options.dry_run else 'GPU'} | Simulator | |\n|-|-|-|-|"
    )
    failures = 0
    for name, check, promised in [*PROMISES, *((*fact, None) for fact in FACTS)]:
        real, simulated = attempt(check, gpu), attempt(check, simulator)
        if real.startswith(ABSENT):
            outcome = "not run"
        elif promised is not None:
            outcome = "ok" if real == promised else "FAILS"
        else:
            outcome = (
                "FAILS" if real.startswith("error") else ["differs", "agrees"][real == simulated]
            )
        failures += outcome == "FAILS"
        print(f"| {name} | {real} | {simulated} | {outcome} |", flush=True)
    print("\nNot checked, for lack of the software: static cudart 11, static cuBLAS, Paddle.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
