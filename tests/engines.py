"""Runs the frameworks other than PyTorch on the simulator."""

import json
import subprocess

from support import BUILD, BUILT_JOBS, CACHE, JOBS

STAND_INS = BUILD / "lib/cuwhy-simulator"
PADDLE = CACHE / "paddle-3/bin/python"


def packages_of(environment):
    (folder,) = CACHE.glob(f"{environment}/lib/python3*/site-packages")
    return folder


def with_libraries(*folders):
    """Those that the simulator has no stand-in for, such as cuRAND, come with PyTorch."""
    folders = (*folders, packages_of("torch-2.11") / "nvidia/cu13/lib")
    return {"LD_LIBRARY_PATH": ":".join(map(str, folders))}


def with_empty_cusolver(folder, *others):
    """Some frameworks insist that CUDA 12's can be opened. These jobs never call it."""
    library = folder / "empty/libcusolver.so.11"
    if not library.exists():
        library.parent.mkdir()
        subprocess.check_call(["cc", "-shared", "-xc", "/dev/null", "-o", library])
    return with_libraries(library.parent, *others)


def paddle_environment(folder):
    """Builds the device plugin once in that folder."""
    plugins = folder / "plugins"
    if not plugins.exists():
        plugins.mkdir()
        headers = packages_of("paddle-3") / "paddle/include", CACHE / "cuda-13/include"
        compiler = ["c++", "-std=c++17", "-shared", "-fPIC", "-DPADDLE_WITH_CUSTOM_DEVICE"]
        compiler += [f"-I{each}" for each in headers]
        core = packages_of("paddle-3") / "paddle/libs/libphi_core.so"
        sources = JOBS / "paddle_device.cpp", STAND_INS / "libcuda.so.1", core
        subprocess.check_call([*compiler, *sources, "-o", plugins / "libdevice.so"])
    # A view needs a kernel that cannot run on the CPU in its place.
    flags = {"FLAGS_use_stride_kernel": "0", "FLAGS_gpu_allocator_retry_time": "0"}
    return {"CUSTOM_DEVICE_ROOT": str(plugins), **flags}


def paddle(cuwhy, gpu, job, *arguments, wheel="paddle-3"):
    """Paddle 2.6 computes in the host's memory, which it passes off as the GPU's."""
    if wheel == "paddle-3":
        command = PADDLE, JOBS / job, "plugin", *arguments
        return cuwhy.simulate(gpu, *command, env=paddle_environment(cuwhy.folder))
    preload = f'LD_PRELOAD={BUILT_JOBS}/libpaddle_host_as_gpu.so:$LD_PRELOAD exec "$@"'
    command = CACHE / wheel / "bin/python", JOBS / job, "cpu", *arguments
    return cuwhy.simulate(gpu, "sh", "-c", preload, "sh", *command)


JAX = CACHE / "engines/bin/python", JOBS / "jax_loop.py"
TENSORFLOW = CACHE / "tensorflow/bin/python", JOBS / "tensorflow_loop.py"


def jax(cuwhy, gpu, *arguments, **more):
    return cuwhy.simulate(gpu, *JAX, *arguments, **more)


def tensorflow(cuwhy, gpu, *arguments):
    return cuwhy.simulate(gpu, *TENSORFLOW, *arguments, env=with_empty_cusolver(cuwhy.folder))


def cupy_environment(folder):
    libraries = with_empty_cusolver(folder, packages_of("cupy-12") / "nvidia/cuda_nvrtc/lib")
    return {**libraries, "CUPY_CACHE_IN_MEMORY": "1"}


def cupy(cuwhy, gpu, fault, **variables):
    variables.update(cupy_environment(cuwhy.folder))
    return cuwhy.simulate(
        gpu, CACHE / "cupy-12/bin/python", JOBS / "cupy_loop.py", fault, env=variables
    )


# For each framework: its environment's name, its variables, and how a script begins.
SCRIPTS = {
    "paddle": ("paddle-3", paddle_environment, "import paddle; paddle.set_device('plugin')"),
    # Only what needs no kernel, such as paddle.empty.
    "paddle-gpu": (
        "paddle-gpu",
        lambda _: {"FLAGS_gpu_allocator_retry_time": "0"},
        f"import ctypes; ctypes.CDLL('{BUILT_JOBS}/libpaddle_through_driver.so', os.RTLD_GLOBAL)\n"
        "import paddle",
    ),
    "jax": ("engines", lambda _: {}, "import jax, jax.numpy as jnp"),
    "onnx": ("engines", lambda _: with_libraries(), "import numpy, onnx, onnxruntime"),
    "tensorflow": ("tensorflow", with_empty_cusolver, "import tensorflow as tf"),
    # The test's cuSOLVER is empty.
    "cupy": ("cupy-12", cupy_environment, "sys.setdlopenflags(os.RTLD_LAZY); import cupy"),
    "numba": ("frameworks", lambda _: {}, "from numba import cuda"),
    "taichi": (
        "frameworks",
        lambda _: {},
        "import taichi as ti; ti.init(ti.cuda, enable_fallback=False, offline_cache=False)",
    ),
}


def run_script(cuwhy, framework, code, gpu="1G", **variables):
    name, environment, start = SCRIPTS[framework]
    script = cuwhy.script(code, prelude=f"import os, sys\n{start}\n")[1]
    variables.update(environment(cuwhy.folder))
    return cuwhy.simulate(gpu, CACHE / name / "bin/python", script, env=variables)


WIDENING = """
    model = onnx.parser.parse_model('''
        <ir_version: 9, opset_import: ["" : 17]>
        graph (float[N, 1] x, float[1, 65536] w) => (float[N, 1] y) {
            [widen] wide = MatMul(x, w)
            back = Transpose(w)
            y = MatMul(wide, back)
        }''')
    provider = 'CUDAExecutionProvider', %r
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=[provider])
    assert 'CUDAExecutionProvider' in session.get_providers()
    for rows in %r:
        session.run(None, {'x': numpy.ones((rows, 1), 'f'), 'w': numpy.ones((1, 65536), 'f')})
"""


def widen(cuwhy, *rows, **options):
    return run_script(cuwhy, "onnx", WIDENING % (options, rows), gpu="2400M")


def vllm(cuwhy, gpu, length, share, *options, layers=4, afterwards=0, **settings):
    variables = {
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
        "VLLM_USE_FLASHINFER_SAMPLER": "0",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "HF_HUB_OFFLINE": "1",
        # Tests share the caches of vLLM and Triton, which take half of a first start to fill.
        "HOME": str(cuwhy.folder.parent / "vllm-home"),
    }
    command = CACHE / "vllm/bin/python", JOBS / "vllm_server.py", length, share
    command += layers, afterwards, json.dumps(settings)
    return cuwhy.simulate(gpu, "--allow-writes", *options, *command, env=variables)


def llama_environment(*more):
    return with_libraries(CACHE / "llama.cpp/lib", *more)


def write_llama(cuwhy):
    model = cuwhy.folder / "model.gguf"
    if not model.exists():
        made = cuwhy.bare(JAX[0], JOBS / "empty_llama.py", model)
        assert made.returncode == 0, made.stderr
    return model.name


def llama_cpp(cuwhy, *options, command=("run", "--simulate=1G"), **variables):
    job = [CACHE / "llama.cpp/bin/llama-completion", "-m", write_llama(cuwhy), "-fit", "off"]
    job += ["-ngl", 99, "-n", 8, "-p", "hello", "-no-cnv", "--ignore-eos", *options]
    return cuwhy(*command, *job, env={**llama_environment(), **variables})


def compare_counters(cuwhy, result):
    """The bytes of live tensors at each line that the job printed: its own figures, and cuwhy's."""
    assert result.returncode == 0, result.stderr[-3000:]
    points = [line.split()[1:] for line in result.stdout.splitlines() if line.startswith("counter")]
    signs = {"tensorAlloc": 1, "tensorFree": -1}
    events = [each for each in cuwhy.log() if each["call"] in signs]
    recorded = [
        sum(
            signs[each["call"]] * each["args"]["size"]
            for each in events
            if each["time"] <= float(time)
        )
        for time, _ in points
    ]
    return [int(size) for _, size in points], recorded
