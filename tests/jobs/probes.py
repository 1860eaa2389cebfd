"""Questions that only a real GPU can settle. Usage: probes.py NAME CUDA_MAJOR"""

import ctypes
import struct
import sys

from gpu import Gemm, Library, MiB, free_bytes, launch, load_kernel, mapped, packed, start


def nvml_memory(cuda):
    """total, reserved, free, used, and the older query's used."""
    nvml = Library("libnvidia-ml.so.1")
    nvml.call("nvmlInit_v2")
    bus, device = packed(""), ctypes.c_uint64()
    cuda.call("cuDeviceGetPCIBusId", bus, 32, 0)
    nvml.call("nvmlDeviceGetHandleByPciBusId_v2", bus, ctypes.byref(device))
    older, newer = packed(""), packed("I", 0x02000028)
    nvml.call("nvmlDeviceGetMemoryInfo", device, older)
    nvml.call("nvmlDeviceGetMemoryInfo_v2", device, newer)
    return *struct.unpack_from("QQQQ", newer, 8), struct.unpack_from("Q", older, 16)[0]


def take_by_every_route(cuda):
    cuda.get("cuMemAlloc_v2", 64 * MiB)
    cuda.get("cuMemAllocPitch_v2", packed(""), 1000, 65536, 4)
    cuda.get("cuArrayCreate_v2", packed("QQii", 2048, 2048, 0x20, 4))
    cuda.get("cuMemAllocAsync", 64 * MiB, 0)
    mapped(cuda, 64 * MiB)
    # Small, and never touched: oversubscribed managed memory can hang a GPU.
    cuda.get("cuMemAllocManaged", 4096, 1)
    cuda.get("cuMemHostAlloc", MiB, 0)


def routes_by_driver(_):
    cuda = start()
    before = free_bytes(cuda)
    take_by_every_route(cuda)
    return before - free_bytes(cuda)


def routes_by_nvml(_):
    cuda = start()
    before = nvml_memory(cuda)[2]
    take_by_every_route(cuda)
    return before - nvml_memory(cuda)[2]


def context_size(_):
    cuda = Library("libcuda.so.1")
    cuda.call("cuInit", 0)
    before = nvml_memory(cuda)[2]
    return f"{(before - nvml_memory(start())[2]) // MiB} MiB"


def rounding(_):
    cuda = start()
    costs = []
    for size in (512, MiB, MiB + 1, 3 * MiB):
        before = free_bytes(cuda)
        for _ in range(64):
            cuda.get("cuMemAlloc_v2", size)
        costs.append(f"{size}: {(before - free_bytes(cuda)) // 64}")
    return ", ".join(costs)


def reset_spares(_):
    cuda = start()
    before = free_bytes(cuda)
    mapped(cuda, 128 * MiB)
    cuda.get("cuMemAllocAsync", 256 * MiB, 0)
    cuda.call("cuDevicePrimaryCtxReset_v2", 0)
    kept = round((before - free_bytes(start())) / (128 * MiB))
    return {0: "neither", 1: "virtual only", 2: "pools only", 3: "both"}.get(kept, "unclear")


def nvml_used(_):
    total, reserved, free, used, _ = nvml_memory(start())
    if reserved == 0:
        return "nothing is reserved"
    return "includes it" if abs(total - free - used) < reserved / 2 else "excludes it"


def entry_point(major):
    runtime = Library(f"libcudart.so.{'11.0' if major == 11 else major}")
    start()
    function = ctypes.c_void_p()
    if major == 13:
        arguments = "cudaGetDriverEntryPointByVersion", b"cuMemAlloc", ctypes.byref(function), 12000
    else:
        arguments = "cudaGetDriverEntryPoint", b"cuMemAlloc", ctypes.byref(function)
    runtime.call(*arguments, 0, 0)
    allocate = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)(function.value)
    return allocate(packed(""), 123456)


def validation_order(major):
    gemm = Gemm(major, start())
    statuses = gemm.ex(lda=1), gemm.ex(Atype=2), gemm.ex(lda=1, Atype=2), gemm.ex(m=0, ldb=1)
    return "short lda {}, bad types {}, both {}, short ldb with m=0 {}".format(*statuses)


def gemms(major):
    gemm = Gemm(major, start())
    return gemm.typed(), gemm.ex(), gemm.ex(Atype=2, Btype=2, Ctype=2), gemm.matmul()


def short_lda(major):
    sys.exit(Gemm(major, start()).ex(lda=63))


def capture(_):
    cuda = start()
    stream = cuda.get("cuStreamCreate", 1)
    cuda.call("cuStreamBeginCapture_v2", stream, 0)
    cuda.call("cuMemFreeAsync", cuda.get("cuMemAllocAsync", MiB, stream), stream)
    return cuda.status("cuStreamEndCapture", stream, packed(""))


def bad_launch(_):
    cuda = start()
    launch(cuda, load_kernel(cuda, "first"))
    sys.exit(launch(cuda, load_kernel(cuda, "second"), threads=5000))


print(globals()[sys.argv[1]](int(sys.argv[2])))
