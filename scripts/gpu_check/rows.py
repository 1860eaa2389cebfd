"""The rows, the most valuable first. Each returns its figures by name, or raises Failed."""

from __future__ import annotations

import json
import shutil
import sys
from typing import Any, Callable

from gpu_check.cards import card_like
from gpu_check.machine import BUILT_JOBS, CUWHY, JOBS, MIB, Absent, Failed, Machine, Run

Figures = dict[str, Any]
Row = Callable[[Machine], Figures]


def expect(name: str, got: object, wanted: object) -> Figures:
    if got != wanted:
        raise Failed(f"{name} is {got!r}, not {wanted!r}")
    return {name: str(got)}


def expect_cause(run: Run, cause: str) -> Figures:
    expect("the cause", run.cause(), cause)
    return {"verdict": f"{cause}, {run.report['verdict']['confidence']}"}


def identify(machine: Machine) -> Figures:
    run = machine.probe("identity")
    gpu = json.loads(run.answer())
    machine.total, machine.card = gpu["total"], card_like(gpu)
    expect("the recorded total", run.report["gpus"][0]["total"], gpu["total"])
    figures = {name: value if name == "total" else str(value) for name, value in gpu.items()}
    return {**figures, "card": machine.card or "none of the simulator's"}


def measure(name: str) -> Row:
    return lambda machine: dict(json.loads(machine.probe(name, "measures.py").answer()))


def measure_libraries(name: str) -> Row:
    return lambda machine: dict(json.loads(machine.probe_libraries(name, "measures.py").answer()))


def measure_nvml(name: str) -> Row:
    def row(machine: Machine) -> Figures:
        if machine.bare(
            sys.executable, "-c", "import measures; measures.Nvml().memory()"
        ).exit_code:
            raise Absent("no NVML")
        return measure(name)(machine)

    return row


def measure_torch(name: str) -> Row:
    def row(machine: Machine) -> Figures:
        return dict(
            json.loads(machine.run(machine.torch, JOBS / "torch_measures.py", name).answer())
        )

    return row


def probe_gives(name: str, wanted: str, **variables: str) -> Row:
    return lambda machine: expect("the answer", machine.probe(name, **variables).answer(), wanted)


def unchanged(workload: str, package: str = "torch", **variables: str) -> Row:
    """The job must give the same results under cuwhy, and no verdict but success."""

    def row(machine: Machine) -> Figures:
        if package in ("jax", "cupy", "paddle"):
            machine.require_real_driver()
        python = machine.torch if package == "torch" else machine.python_with(package)
        command = [python, JOBS / "workloads.py", workload]
        bare = machine.bare(*command, **variables)
        if bare.exit_code != 0:
            raise Absent("it fails without cuwhy too")
        run = machine.run(*command, **variables)
        without, under = json.loads(bare.answer()), json.loads(run.answer())
        expect("the result", under["result"], without["result"])
        expect_cause(run, "none")
        expect("the warnings", run.report["warnings"], [])
        if run.peak() == 0:
            raise Failed("no memory was recorded")
        if "tensors" in under:
            expect(
                "the tensors' peak", run.report["processes"][0]["peak_tensors"], under["tensors"]
            )
        ratio = under["seconds"] / without["seconds"]
        return {"results": "same", "time under cuwhy": f"{ratio:.3f} times", "peak": run.peak()}

    return row


def trouble(machine: Machine, share: float, *options: object, **variables: str) -> Run:
    """A narrow, and so quick, training loop whose healthy peak is about that share of the GPU."""
    batch = max(int(machine.total * share) // (128 * 12_500), 1)
    sizes = ["--width=128", "--length=128", f"--batch={batch}"]
    return machine.run(machine.torch, JOBS / "trouble.py", *sizes, *options, **variables)


def faulty(
    cause: str, share: float, fault: str = "", amount: Callable[[int], float] = lambda _: 0
) -> Row:
    def row(machine: Machine) -> Figures:
        steps = 200 if fault == "leak" else 4
        options = f"--fault={fault}", f"--amount={amount(machine.total)}", f"--steps={steps}"
        return expect_cause(trouble(machine, share, *options), cause)

    return row


def too_small(machine: Machine) -> Figures:
    """The batch that the report advises must then fit."""
    # With four times the layers, it takes twice the GPU and fails after several of them.
    run = trouble(machine, 0.5, "--depth=16")
    figures = expect_cause(run, "gpu-too-small")
    values = [fix.get("values", {}) for fix in run.report["verdict"]["fixes"]]
    batches = [int(each["batch_size"]) for each in values if "batch_size" in each]
    expect("how many batch sizes are advised", len(batches), 1)
    trouble(machine, 0.5, "--depth=16", f"--batch={batches[0]}", "--steps=2").answer()
    return {**figures, "the advised batch": "fits"}


def optimizer_state(machine: Machine) -> Figures:
    # Each of eight layers has four squares of floats, and they come to a third of the GPU.
    width = int((machine.total / 3 / (8 * 4 * 4)) ** 0.5)
    run = trouble(machine, 0, f"--width={width}", "--depth=8", "--length=8")
    return expect_cause(run, "optimizer-state")


def failing_torch(workload: str, cause: str) -> Row:
    return lambda machine: expect_cause(
        machine.run(machine.torch, JOBS / "workloads.py", workload), cause
    )


def failing_framework(package: str, *causes: str) -> Row:
    def row(machine: Machine) -> Figures:
        machine.require_real_driver()
        run = machine.run(machine.python_with(package), JOBS / "workloads.py", f"{package}_leak")
        largest = run.report["holders"][0]
        return {
            **expect_cause(run, run.cause() if run.cause() in causes else causes[0]),
            **expect(
                "the largest holder's keeper", largest["kept_by"], f"kept in {package}_leak()"
            ),
            **expect("its rank", len(largest["shape"] or ()), 1),
        }

    return row


def paddles_own_limit(machine: Machine) -> Figures:
    """Only its GPU build has that limit. The job must pass with the advised setting."""
    machine.require_real_driver()
    job = machine.python_with("paddle"), "-c", "import paddle; print(paddle.empty([1 << 26]).size)"
    run = machine.run(*job, FLAGS_gpu_memory_limit_mb="100")
    figures = expect_cause(run, "framework-limit")
    machine.run(*job, **run.report["verdict"]["fixes"][0]["env"]).answer()
    return {**figures, "the advised setting": "works"}


def ranks_on_one_gpu(machine: Machine) -> Figures:
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    run = machine.run(
        machine.torch, *torchrun, "--master-port=29611", JOBS / "workloads.py", "two_ranks"
    )
    return expect_cause(run, "ranks-on-one-gpu")


def neighbour(machine: Machine) -> Figures:
    with machine.neighbour(leaves=machine.total // 4) as pid:
        run = trouble(machine, 0.5)
    own = {process["pid"] for process in run.report["processes"]}
    listed = {each["pid"] for each in run.report["neighbours"]}
    expect("the job's own ids among its neighbours", own & listed, set())
    named = "by its own id" if pid in listed else "by another id" if listed else "not listed"
    return {**expect_cause(run, "other-processes"), "the neighbour": named}


def cap(machine: Machine) -> Figures:
    """The peak in the success line must be a cap that the job passes, and two thirds of it not."""
    job = [machine.torch, JOBS / "train.py", min(20000, machine.total // 200_000)]
    run = machine.run(*job)
    run.answer()
    size, unit = run.errors.rpartition(": peak ")[2].split()[:2]
    machine.run(*job, CUWHY_CAP=size + unit).answer()
    lower = machine.run(*job, CUWHY_CAP=f"{float(size) * 2 / 3:.3f}{unit}")
    return {**expect_cause(lower, "cap-reached"), "the least cap": f"{size} {unit}"}


def cap_holds(machine: Machine) -> Figures:
    job = [machine.torch, JOBS / "torch_measures.py", "past_the_cap"]
    answer = json.loads(machine.run(*job, CUWHY_CAP="1536M").answer())
    expect("the GPU's size under the cap", answer["total"], 1536 * MIB)
    if answer["held"] is None:
        raise Absent("NVML does not list the job")
    if answer["held"] > (1536 + 64) * MIB:
        raise Failed(f"the job held {answer['held'] // MIB} MiB under a cap of 1536 MiB")
    return {"really held under a cap of 1536 MiB": answer["held"]}


def fit(machine: Machine) -> Figures:
    """The job must run with exactly what `fit` said that it needs left free."""
    job = [machine.torch, JOBS / "train.py", min(20000, machine.total // 400_000)]
    options = ["--json", "--allow-writes", "--out", machine.scratch / "fit"]
    estimate = machine.bare(CUWHY, "fit", *options, f"--card={machine.card or 'a100'}", *job)
    estimate.answer()
    needs = json.loads(estimate.output)["needs"]
    with machine.neighbour(leaves=needs):
        run = machine.run(*job)
    run.answer()
    return {"needs": needs, "peak with that left": run.peak()}


def routes(machine: Machine) -> Figures:
    run = machine.probe("every_route")
    counted = int(run.answer())
    if abs(run.peak() - counted) > 8 * MIB:
        raise Failed(
            f"{run.peak() / MIB:.1f} MiB recorded, and the driver took {counted / MIB:.1f}"
        )
    return {"recorded": run.peak(), "taken by the driver": counted}


def trainer(machine: Machine) -> Figures:
    major, path = machine.libraries
    program = BUILT_JOBS / f"trainer{major}"
    expect("its output", machine.run(program, 64, **path).answer(), "trained")
    return expect_cause(
        machine.run(program, machine.total // (4 * 4096 * 4), **path), "gpu-too-small"
    )


def gemms(machine: Machine) -> Figures:
    run = machine.probe_libraries("gemms")
    expect("the statuses of legal GEMMs", run.answer(), "(0, 0, 0, 0)")
    calls = run.calls()
    outer = [
        after["call"]
        for call, after in zip(calls, calls[1:])
        if call["call"] == "cublasLtMatmul" and call["depth"] > after["depth"]
    ]
    figures = expect_cause(machine.probe_libraries("short_lda"), "gemm-bad-argument")
    return {**figures, "GEMMs that call cublasLtMatmul": ", ".join(outer) or "none"}


def failing_probe(name: str, cause: str) -> Row:
    return lambda machine: expect_cause(machine.probe(name), cause)


def sticky_fault(machine: Machine) -> Figures:
    run = machine.probe("trap")
    kernels = run.report["failure"]["last_kernels"]
    return {
        **expect_cause(run, "earlier-device-fault"),
        **expect("the last kernels", kernels, ["second", "first"]),
    }


def device_assert(machine: Machine) -> Figures:
    machine.require_real_driver()
    run = machine.run(machine.torch, JOBS / "workloads.py", "bad_index")
    kernels = run.report["failure"]["last_kernels"]
    expect("whether its kernel has a name", any("index" in name.lower() for name in kernels), True)
    return expect_cause(run, "earlier-device-fault")


def entry_point(machine: Machine) -> Figures:
    run = machine.probe_libraries("entry_point")
    is_seen = any(call["args"].get("bytesize") == 123456 for call in run.calls())
    return expect("whether it is hooked", run.answer() == "0" and is_seen, True)


def static_runtime(major: int) -> Row:
    def row(machine: Machine) -> Figures:
        machine.require_real_driver()
        if major > machine.driver_major:
            raise Absent("the driver is older")
        run = machine.run(BUILT_JOBS / f"static_runtime{major}")
        run.answer()
        calls = " ".join(call["call"] for call in run.calls() if call["call"].startswith("cuMem"))
        return expect("cudaMalloc's and cudaFree's calls", calls, "cuMemAlloc cuMemFree")

    return row


def nvcc(machine: Machine) -> Figures:
    compiler = shutil.which("nvcc")
    if compiler is None:
        raise Absent("no nvcc")
    machine.require_real_driver()
    program = machine.scratch / "deep_stack"
    if machine.bare(compiler, "-arch=native", JOBS / "deep_stack.cu", "-o", program).exit_code:
        raise Absent("nvcc cannot build for this GPU")
    run = machine.run(program)
    kernels = run.report["failure"]["last_kernels"]
    return {**expect_cause(run, "gpu-too-small"), "the kernels": ", ".join(kernels)}


ROWS: dict[str, Row] = {
    "gpu": identify,
    "sizes": measure_nvml("sizes"),
    "floor": measure("floor"),
    "rounding": measure("rounding"),
    "pools": measure("pools"),
    "stacks": measure("stacks"),
    "nvml": measure_nvml("nvml"),
    "routes": routes,
    "trainer": trainer,
    "training": unchanged("training"),
    "gpu-too-small": too_small,
    "growth": measure_torch("growth"),
    "handles": measure_libraries("handles"),
    "full-gpu": measure_libraries("cublas_on_a_full_gpu"),
    "gemms": gemms,
    "gemm-table": measure_libraries("gemm_statuses"),
    "sticky-fault": sticky_fault,
    "stack-refused": failing_probe("stack_refused", "gpu-too-small"),
    "pinned-host-memory": failing_probe("pin_too_much", "pinned-host-memory"),
    "capture": probe_gives("capture", "0"),
    "capture-under-a-cap": probe_gives("capture", "0", CUWHY_CAP="90%"),
    "entry-point": entry_point,
    "static-cudart-12": static_runtime(12),
    "static-cudart-13": static_runtime(13),
    "reset": measure("reset"),
    "cap": cap,
    "cap-holds": cap_holds,
    "neighbour": neighbour,
    "fit": fit,
    "cudnn-workspaces": measure_torch("workspaces"),
    "leak": faulty("leak", 0.55, "leak"),
    "fragmentation": faulty("fragmentation", 0.01, "fragment", lambda total: total / 8),
    "optimizer-state": optimizer_state,
    "graph-kept-in-eval": faulty("graph-kept-in-eval", 0.1, "evaluate"),
    "input-grew": faulty("input-grew", 0.3, "grow", lambda _: 128 * 5),
    "giant-allocation": faulty("giant-allocation", 0.01, "giant", lambda total: total**0.5),
    "preallocation": faulty("preallocation", 0.4, "preallocate", lambda _: 0.75),
    "framework-limit": faulty("framework-limit", 0.3, "fraction", lambda _: 0.1),
    "checkpoint-load": failing_torch("load_checkpoint", "checkpoint-load"),
    "device-assert": device_assert,
    "expandable-segments": unchanged(
        "training", PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True"
    ),
    "graphs": unchanged("graphs"),
    "cupy": unchanged("cupy_products", "cupy"),
    "cupy-leak": failing_framework("cupy", "leak", "gpu-too-small"),
    "jax": unchanged("jax_training", "jax"),
    "jax-leak": failing_framework("jax", "leak", "framework-limit", "gpu-too-small"),
    "paddle": unchanged("paddle_training", "paddle"),
    "paddle-leak": failing_framework("paddle", "leak", "gpu-too-small"),
    "paddle-limit": paddles_own_limit,
    "convolutions": unchanged("convolutions"),
    "cuda-malloc-async": unchanged("training", PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync"),
    "ranks-on-one-gpu": ranks_on_one_gpu,
    "nvcc": nvcc,
    "compile": unchanged("compiled"),
    "transformers": unchanged("gpt2", "transformers"),
    "doctor": lambda machine: expect(
        "its GPUs", bool(json.loads(machine.bare(CUWHY, "doctor", "--json").output)["gpus"]), True
    ),
}
