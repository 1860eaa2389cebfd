"""Every cause, from a dump that record_dumps.py has made. No job is run."""

import re
import subprocess
from pathlib import Path

import pytest
from support import ROOT, MiB, verdict_of

ARCHIVE = Path(__file__).with_name("saved-dumps.tar.xz")
FORWARD = "return model(inputs)"
BLOCKS = "for size in 300, 350, 400: cuda.get('cuMemAlloc_v2', size * MiB)"
JITTED_STEP = "weights, outputs = train_step(weights, inputs)"
GEMM = "sys.exit(gemm.ex())"


def floats(*shape):
    return {"shape": list(shape), "dtype": "float32"}


# The verdict, the failing line, and figures as figures_in names them. Most figures follow from
# the job's own sizes. A simulated context takes a 16th of the GPU, up to 300 MiB.
EXPECTED = {
    "batch": (
        "gpu-too-small likely",
        FORWARD,
        {
            "requested": 256 * 128 * 2048 * 4,
            "step": 1,
            "settings": {},
        },
    ),
    "native-trainer": (
        "gpu-too-small likely",
        'check(cudaMalloc(&matrix, rows * columns * sizeof(float)), "cudaMalloc");',
        {"requested": 30000 * 4096 * 4, "holder": (2, 2 * 30000 * 4096 * 4)},
    ),
    "three-blocks": (
        "gpu-too-small likely",
        BLOCKS,
        {"requested": 400 * MiB, "direct": 650 * MiB, "context": 64 * MiB, "free": 310 * MiB},
    ),
    "cublas-create": (
        "gpu-too-small likely",
        "Gemm(13, cuda)",
        {"call": "cublasCreate", "requested": 8 * MiB, "holder": (2, 918 * MiB)},
    ),
    "kept-outputs": (
        "leak proven",
        FORWARD,
        {"step": 13, "phase": "backward", "holder": (13, 13 * 32 * MiB)},
    ),
    "kept-blocks": (
        "leak likely",
        "cuda.get('cuMemAlloc_v2', 20 * MiB)",
        {"holder": (45, 45 * 20 * MiB)},
    ),
    "evaluation": (
        "graph-kept-in-eval proven",
        FORWARD,
        {"step": 5, "tensor": floats(64 * 128, 1024)},
    ),
    "longer-sequence": (
        "input-grew likely",
        FORWARD,
        {"step": 4, "tensor": floats(64, 700, 2048), "settings": {"size": 128}},
    ),
    "pairwise-distances": (
        "giant-allocation proven",
        "nearest = (part[:, None] - points[None, :]).abs().amin(1)",
        {"tensor": floats(185364, 185364), "settings": {"pieces": 22}},
    ),
    "negative-size": (
        "giant-allocation proven",
        "start().get('cuMemAlloc_v2', -4096)",
        {"requested": 2**64 - 4096},
    ),
    "pinned-segments": (
        "fragmentation likely",
        "make = lambda size: torch.empty(size * MiB, dtype=torch.uint8, device='cuda')",
        {
            "tensors": 4 * 10 * MiB,
            "cached": 4 * 190 * MiB,
            "settings": {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
        },
    ),
    "adam": (
        "optimizer-state likely",
        "optimizer.step()",
        {"step": 1, "phase": "optimizer", "tensor": floats(6144, 3072)},
    ),
    "checkpoint": (
        "checkpoint-load likely",
        FORWARD,
        {"holder": (16, 4 * (2 * 2048 * 4096 + 4096 + 2048) * 4)},
    ),
    "arena": (
        "preallocation likely",
        FORWARD,
        {"holder": (1, 1536 * MiB), "settings": {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}},
    ),
    "memory-fraction": (
        "framework-limit proven",
        "torch.empty(100 * MiB, device='cuda')",
        {"requested": 400 * MiB, "free": 960 * MiB, "settings": {"fraction": 0.4}},
    ),
    "desktop": (
        "other-processes likely",
        BLOCKS,
        {"other_processes": 1200 * MiB, "context": 128 * MiB, "free": 70 * MiB},
    ),
    "no-room-for-context": (
        "other-processes likely",
        "start()",
        {"call": "cuDevicePrimaryCtxRetain", "other_processes": 1000 * MiB, "free": 24 * MiB},
    ),
    "cap": (
        "cap-reached proven",
        BLOCKS,
        {"cap": 800 * MiB, "requested": 350 * MiB, "settings": {"CUWHY_CAP": "950M"}},
    ),
    "ranks": (
        "ranks-on-one-gpu likely",
        "cuda.get('cuMemAlloc_v2', 300 * MiB)",
        {"rank": 0, "sibling_processes": 2 * (200 + 64) * MiB},
    ),
    "pinning": (
        "pinned-host-memory proven",
        "start().get('cuMemHostAlloc', 64 * MiB, 0)",
        {"call": "cuMemHostAlloc", "requested": 64 * MiB},
    ),
    "short-lda": ("gemm-bad-argument proven", "sys.exit(gemm.ex(lda=63))", {"argument": "lda"}),
    "mixed-types": (
        "gemm-unsupported-types proven",
        "sys.exit(gemm.ex(Btype=2))",
        {"argument": "Btype"},
    ),
    "bfloat16-on-v100": (
        "gemm-unsupported-types likely",
        "sys.exit(gemm.ex(Atype=14, Btype=14, Ctype=14))",
        {"argument": "Atype"},
    ),
    "freed-operand": (
        "gemm-bad-operand likely",
        "cuda.call('cuCtxSynchronize')",
        {"argument": "B"},
    ),
    "kernel-trap": (
        "earlier-device-fault proven",
        GEMM,
        {"settings": {"CUDA_LAUNCH_BLOCKING": "1"}},
    ),
    "mixed-libraries": (
        "library-mismatch likely",
        "sys.exit(gemm.typed())",
        {"call": "cublasSgemm", "argument": None},
    ),
    "legal-gemm": ("unknown possible", GEMM, {"status": "CUBLAS_STATUS_INTERNAL_ERROR"}),
    "integer-product": ("dtype-not-implemented proven", "x @ x", {"call": None}),
    "old-driver": (
        "driver-too-old proven",
        "Library('libcudart.so.13').get('cudaMalloc', MiB)",
        {"status": "cudaErrorInsufficientDriver"},
    ),
    "hidden-gpu": ("no-device likely", "start()", {"settings": {"CUDA_VISIBLE_DEVICES": "0"}}),
    "fourth-gpu": (
        "invalid-device proven",
        "Library('libcudart.so.12').call('cudaSetDevice', 3)",
        {"status": "cudaErrorInvalidDevice"},
    ),
    "no-kernel-image": (
        "build-too-old-for-gpu possible",
        "load_kernel(start())",
        {"call": "cuModuleLoadData"},
    ),
    "fork": (
        "fork-after-init likely",
        "if os.fork() == 0: start(); sys.exit()",
        {"call": "cuInit"},
    ),
    "paddle-two-models": ("optimizer-state proven", "optimizer.step()", {"phase": "optimizer"}),
    "jax-leak": ("leak likely", JITTED_STEP, {"name": "temporaries of jit_train_step"}),
    "jax-temporaries": ("gpu-too-small likely", JITTED_STEP, {"holder": (1, 12000 * 4096 * 4)}),
    "tensorflow-limit": (
        "framework-limit likely",
        "product = squared @ large",
        {"name": "MatMul", "tensor": floats(4096, 4096)},
    ),
    "cupy-leak": ("leak likely", "blurred = grid + 1", {"holder": (55, 880 * MiB)}),
    "llama-context": ("kv-cache likely", None, {"settings": {"tokens": 20736}}),
    "vllm-cache": (
        "preallocation likely",
        'own = torch.empty(int(sys.argv[4]), dtype=torch.uint8, device="cuda")',
        {"requested": 1024 * MiB},
    ),
    "onnx-arena": (
        "gpu-too-small likely",
        "session.run(None, {'x': numpy.ones((rows, 1), 'f'), 'w': numpy.ones((1, 65536), 'f')})",
        {},
    ),
    "taichi-arrays": (
        "gpu-too-small likely",
        "volumes = [ti.ndarray(ti.f32, (8192, 8192)) for _ in range(4)]",
        {"tensor": floats(8192, 8192), "holder": (3, 768 * MiB)},
    ),
    "numba-arrays": (
        "gpu-too-small likely",
        "grids = [cuda.device_array((8192, 8192), 'f4') for _ in range(4)]",
        {"tensor": floats(8192, 8192), "holder": (3, 768 * MiB)},
    ),
    "uncomputed-loss": ("simulation-artefact likely", None, {}),
    "decoding": (
        "kv-cache likely",
        "keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)",
        {"phase": "evaluation"},
    ),
    "retry-in-handler": (
        "held-by-exception proven",
        'outputs = model(torch.randn(rows, 1024, device="cuda"))',
        {"tensor": floats(2048, 4096)},
    ),
    "idle-cache": ("cache-starves-library likely", "square @ square", {"call": "cublasCreate"}),
    "flash-attention-on-t4": ("gpu-too-old-for-build proven", None, {}),
    "absent-library": ("library-missing likely", None, {"settings": {"major": 8}}),
    "wide-block": (
        "kernel-resources proven",
        "cuda = start(); sys.exit(launch(cuda, load_kernel(cuda), 2048))",
        {"settings": {"size": 1024}},
    ),
    "exclusive-mode": (
        "driver-not-ready possible",
        "start()",
        {"call": "cuDevicePrimaryCtxRetain"},
    ),
    "absent-rank": ("collective-timeout likely", None, {"settings": {"rank": 1}}),
    "small-shm": ("shared-memory likely", None, {"settings": {"num_workers": 0}}),
    "refused-ram": ("host-out-of-memory likely", None, {}),
    "sigkill": ("killed proven", None, {}),
    "key-error": ("not-cuda likely", None, {}),
    "healthy": ("none proven", None, {"direct": (3 * 2 + 8) * MiB, "warnings": []}),
    "slow-leak": ("none proven", None, {"holder": (30, 30 * 20 * MiB), "warnings": ["leak"]}),
}


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    subprocess.run(["tar", "xf", ARCHIVE], cwd=folder, check=True)
    return folder


def failing_line(report):
    frames = report["failure"]["stack"] if report["failure"] else []
    own = (
        "job.py",
        "trouble.py",
        "decoding.py",
        "keeping.py",
        "trainer.cpp",
        "_loop.py",
        "_paddle.py",
        "vllm_server.py",
    )
    return next((each["source"] for each in frames if (each.get("file") or "").endswith(own)), None)


def figures_in(report):
    """The keys of `memory` and `failure`, the largest holder, and what the fixes would set."""
    fixes = [fix.get("env", {}) | fix.get("values", {}) for fix in report["verdict"]["fixes"]]
    return {
        **(report["memory"] or {}),
        **(report["failure"] or {}),
        "holder": next(((each["count"], each["bytes"]) for each in report["holders"]), None),
        "settings": {name: value for fix in fixes for name, value in fix.items()},
        "warnings": [warning["kind"] for warning in report["warnings"]],
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_dump(cuwhy, dumps, name):
    verdict, line, figures = EXPECTED[name]
    report = cuwhy.explain(dumps / name)
    assert (" ".join(verdict_of(report)), failing_line(report)) == (verdict, line)
    found = figures_in(report)
    assert {key: found[key] for key in figures} == figures
    assert report["gaps"] == []


def test_every_documented_cause_has_a_dump(dumps):
    manual = (ROOT / "docs/causes.md").read_text()
    causes = set(re.findall(r"^(?:### |\| `)([a-z-]+)(?:$|`)", manual, re.MULTILINE))
    causes.remove("windows-commit-limit")  # Linux never refuses so; pasted texts test it
    assert {verdict.split()[0] for verdict, _, _ in EXPECTED.values()} == causes
    assert {dump.name for dump in dumps.iterdir()} == set(EXPECTED)
