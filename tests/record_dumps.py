"""Records the dumps that causes/test_saved_dumps.py reads, on the simulator.

Usage, after scripts/test: python3 tests/record_dumps.py [NAME...]
With names, the other dumps stay as they are.
"""

import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import engines
from cures import run_with_shm, trouble, two_ranks
from support import BUILD, BUILT_JOBS, CACHE, ROOT, Cuwhy, torch_python

os.environ["CUWHY_CACHE"] = str(CACHE)
sys.path.append(str(ROOT / "scripts"))
from gpu_check import archive

ARCHIVE = ROOT / "tests/causes/saved-dumps.tar.xz"


def plain(code, *options, **more):
    return lambda cuwhy: cuwhy.job(code, *options, **more)


def gemm(code, *options, **more):
    return plain(f"cuda = start(); gemm = Gemm(13, cuda)\n{code}", *options, **more)


def torch(code, **more):
    return lambda cuwhy: cuwhy.torch_job(code, **more)


def training(gpu, job, *options):
    return lambda cuwhy: trouble(cuwhy, gpu, job, *options)


def from_file(gpu, name, *arguments):
    job = ROOT / "tests/jobs" / name
    return lambda cuwhy: cuwhy.simulate(gpu, torch_python("2.11"), job, *arguments)


def loader_with_little_shm(cuwhy):
    code = "list(torch.utils.data.DataLoader(torch.zeros(16, 1 << 20), 8, num_workers=1))"
    job = cuwhy.script(code, prelude="import torch\n")[1]
    run_with_shm(cuwhy, "16m", torch_python("2.11"), job)


THREE_BLOCKS = "cuda = start()\nfor size in 300, 350, 400: cuda.get('cuMemAlloc_v2', size * MiB)"
LEAK = """
    cuda = start(); gemm = Gemm(13, cuda)
    for _ in range(%d):
        cuda.get('cuMemAlloc_v2', 20 * MiB)
        gemm.ex()
"""
PINNED_SEGMENTS = """
    make = lambda size: torch.empty(size * MiB, dtype=torch.uint8, device='cuda')
    large, pins, padding = [make(200) for _ in range(4)], [], []
    while large:
        large.pop()
        padding.append(make(190))
        pins.append(make(10))
    del padding
    make(500)
"""
RANKS = """
    import subprocess
    if 'RANK' in os.environ:
        start(0).get('cuMemAlloc_v2', 200 * MiB)
        cuda = start(int(os.environ['RANK']))
        cuda.get('cuMemAlloc_v2', 100 * MiB)
        input(1)
        cuda.get('cuMemAlloc_v2', 300 * MiB)
        sys.exit()
    ranks = []
    for rank in '012':
        env = dict(os.environ, RANK=rank, LOCAL_RANK=rank, WORLD_SIZE='3')
        ranks.append(subprocess.Popen([sys.executable, __file__], env=env, stdin=-1, stdout=-1))
        ranks[-1].stdout.read(1)
    for rank in ranks: rank.communicate(b'\\n')
    sys.exit(1)
"""
UNCOMPUTED = """
    loss = torch.rand(1 << 20, device='cuda').sum()
    if loss.item() <= 0: raise ValueError('the loss must be positive')
"""

IDLE_CACHE = """
    square = torch.ones(64, 64, device='cuda')
    torch.empty(torch.cuda.mem_get_info()[0] - 36 * MiB, dtype=torch.uint8, device='cuda')
    square @ square
"""
FLASH_ATTENTION = """
    q = torch.empty(1, 2, 64, 64, dtype=torch.half, device='cuda')
    torch._scaled_dot_product_flash_attention(q, q, q)
"""

JOBS = {
    "batch": training("1G", "--batch=256"),
    "native-trainer": lambda cuwhy: cuwhy.simulate("2G", BUILT_JOBS / "trainer13", 30000),
    "three-blocks": plain(THREE_BLOCKS),
    "cublas-create": plain(
        "cuda = start()\nfor size in 400, 518: cuda.get('cuMemAlloc_v2', size * MiB)\n"
        "Gemm(13, cuda)"
    ),
    "kept-outputs": training("1G", "--fault=leak --steps=60 --depth=1"),
    "kept-blocks": plain(LEAK % 100),
    "evaluation": training("2G", "--fault=evaluate"),
    "longer-sequence": training("2G", "--fault=grow --amount=700"),
    "pairwise-distances": training("24G", "--fault=giant --amount=185364 --steps=1"),
    "negative-size": plain("start().get('cuMemAlloc_v2', -4096)"),
    "pinned-segments": torch(PINNED_SEGMENTS),
    "adam": training("2G", "--width=3072 --batch=1 --length=16"),
    "checkpoint": training("720M", "--width=2048 --batch=1 --optimizer=SGD --fault=checkpoint"),
    "arena": training("2G", "--fault=preallocate --amount=0.75"),
    "memory-fraction": torch(
        "torch.cuda.set_per_process_memory_fraction(0.25)\ntorch.empty(100 * MiB, device='cuda')"
    ),
    "desktop": plain(THREE_BLOCKS, "--sim-neighbour=Xorg=1200M", gpu="2G"),
    "no-room-for-context": plain("start()", "--sim-neighbour=trainer=1000M"),
    "cap": plain(THREE_BLOCKS, "--cap=800M", gpu="8G"),
    "ranks": plain(RANKS, gpu="1Gx3"),
    "pinning": plain("start().get('cuMemHostAlloc', 64 * MiB, 0)", "--sim-fault=cuMemHostAlloc=2"),
    "short-lda": gemm("sys.exit(gemm.ex(lda=63))"),
    "mixed-types": gemm("sys.exit(gemm.ex(Btype=2))"),
    "bfloat16-on-v100": gemm(
        "sys.exit(gemm.ex(Atype=14, Btype=14, Ctype=14))", "--sim-strict", gpu="v100"
    ),
    "freed-operand": gemm(
        "cuda.call('cuMemFree_v2', gemm.legal['B']); gemm.ex()\ncuda.call('cuCtxSynchronize')",
        "--sim-strict",
    ),
    "kernel-trap": gemm("launch(cuda, load_kernel(cuda, 'look_up', 'trap;'))\nsys.exit(gemm.ex())"),
    "mixed-libraries": gemm(
        "sys.exit(gemm.typed())", "--sim-strict", "--sim-version=cublasLt=13.0.2"
    ),
    "legal-gemm": gemm("sys.exit(gemm.ex())", "--sim-fault=cublasGemmEx=14"),
    "integer-product": torch("x = torch.ones(4, 4, dtype=torch.long, device='cuda')\nx @ x"),
    "old-driver": plain(
        "Library('libcudart.so.13').get('cudaMalloc', MiB)", "--sim-version=driver=12.4"
    ),
    "hidden-gpu": plain("start()", env={"CUDA_VISIBLE_DEVICES": ""}),
    "fourth-gpu": plain("Library('libcudart.so.12').call('cudaSetDevice', 3)", gpu="1Gx2"),
    "no-kernel-image": plain(
        "load_kernel(start())",
        "--sim-fault=cuModuleLoadData=CUDA_ERROR_NO_BINARY_FOR_GPU",
        gpu="h100",
    ),
    "fork": plain("start()\nif os.fork() == 0: start(); sys.exit()\nsys.exit(os.wait()[1] != 0)"),
    "uncomputed-loss": torch(UNCOMPUTED),
    "decoding": from_file("1G", "decoding.py", "by-hand", 512, 999),
    "retry-in-handler": from_file("1500M", "keeping.py", "retry"),
    "idle-cache": torch(IDLE_CACHE),
    "flash-attention-on-t4": torch(FLASH_ATTENTION, gpu="t4"),
    "absent-library": plain("ctypes.CDLL('libnvinfer.so.8')"),
    "wide-block": plain("cuda = start(); sys.exit(launch(cuda, load_kernel(cuda), 2048))"),
    "exclusive-mode": plain(
        "start()", "--sim-fault=cuDevicePrimaryCtxRetain=CUDA_ERROR_DEVICE_UNAVAILABLE"
    ),
    "absent-rank": lambda cuwhy: two_ranks(cuwhy, "skip"),
    "small-shm": loader_with_little_shm,
    "refused-ram": plain("start(); bytes(1 << 60)"),
    "sigkill": plain("start(); os.kill(os.getpid(), 9)"),
    "key-error": plain("start(); raise KeyError('labels')"),
    "paddle-two-models": lambda cuwhy: engines.paddle(cuwhy, "11G", "founding_paddle.py"),
    "jax-leak": lambda cuwhy: engines.jax(cuwhy, "256M", "leak", 512),
    "jax-temporaries": lambda cuwhy: engines.jax(cuwhy, "1G", "none", 12000),
    "tensorflow-limit": lambda cuwhy: engines.tensorflow(cuwhy, "2G", "eager", 400),
    "cupy-leak": lambda cuwhy: engines.cupy(cuwhy, "1G", "leak"),
    "llama-context": lambda cuwhy: engines.llama_cpp(cuwhy, "-c", 0),
    "vllm-cache": lambda cuwhy: engines.vllm(cuwhy, "4G", 2048, 0.9, afterwards=1 << 30),
    "onnx-arena": lambda cuwhy: engines.widen(cuwhy, 1100, 2100, 4100),
    "taichi-arrays": lambda cuwhy: engines.run_script(
        cuwhy, "taichi", "volumes = [ti.ndarray(ti.f32, (8192, 8192)) for _ in range(4)]"
    ),
    "numba-arrays": lambda cuwhy: engines.run_script(
        cuwhy, "numba", "grids = [cuda.device_array((8192, 8192), 'f4') for _ in range(4)]"
    ),
    "healthy": gemm("gemm.ex()"),
    "slow-leak": plain(LEAK % 30),
}


def main(names):
    with tempfile.TemporaryDirectory() as scratch:
        new, saved = Path(scratch, "new"), Path(scratch, "saved")
        for name in names or JOBS:
            print(name, flush=True)
            (new / name).mkdir(parents=True)
            cuwhy = Cuwhy(new / name)
            cuwhy.env["CUWHY_OUT"] = "runs.dump"  # where mask_names looks for runs
            JOBS[name](cuwhy)

        folders = (new, BUILD.resolve(), ROOT, CACHE, sys.prefix, sys.base_prefix, Path.home())
        private = [str(folder)[1:] for folder in folders] + archive.private_names(new)
        # Debug information names the folder in which a program was built.
        for symbols in new.glob("**/symbols-*"):
            private += set(re.findall(r'"/(tmp/[^/"]+)', symbols.read_text()))
        with mock.patch.object(archive, "private_names", return_value=private):
            archive.mask_names(new)

        shutil.unpack_archive(ARCHIVE, saved) if names else saved.mkdir()
        for run in new.glob("*/runs.dump/[!.]*"):
            shutil.rmtree(saved / run.parents[1].name, ignore_errors=True)
            run.rename(saved / run.parents[1].name)
        with tarfile.open(ARCHIVE, "w:xz") as tar:
            for name in JOBS:
                tar.add(saved / name, name, filter=archive.without_owner)


if __name__ == "__main__":
    main(sys.argv[1:])
