"""Each route is checked against a known figure, and against the driver's own count."""

import pytest
from support import MiB

CONTEXT = 64 * MiB  # on a simulated GPU of 1 GiB

ROUTES = {
    "plain": (10, "cuda.get('cuMemAlloc_v2', 10 * MiB)"),
    "freed": (0, "cuda.call('cuMemFree_v2', cuda.get('cuMemAlloc_v2', 10 * MiB))"),
    "pitched": (4, "cuda.get('cuMemAllocPitch_v2', packed(''), 1000, 4096, 4)"),
    "managed": (0, "cuda.get('cuMemAllocManaged', 10 * MiB, 1)"),
    "pinned": (0, "cuda.get('cuMemHostAlloc', MiB, 0); cuda.get('cuMemAllocHost_v2', MiB)"),
    "registered": (0, "cuda.call('cuMemHostRegister_v2', packed(''), 256, 0)"),
    "array": (16, "cuda.get('cuArrayCreate_v2', packed('QQii', 1024, 1024, 0x20, 4))"),
    "array-3d": (4, "cuda.get('cuArray3DCreate_v2', packed('QQQii', 128, 128, 128, 0x10, 1))"),
    "mipmapped": (
        20,
        "cuda.get('cuMipmappedArrayCreate', packed('QQQii', 2048, 2048, 0, 0x20, 1), 2)",
    ),
    "array-destroyed": (
        0,
        "cuda.call('cuArrayDestroy', cuda.get('cuArrayCreate_v2', packed('QQii', 64, 64, 1, 1)))",
    ),
    "pool-grows-twice": (64, "[cuda.get('cuMemAllocAsync', 20 * MiB, 0) for _ in range(3)]"),
    "pool-keeps-freed": (
        32,
        "cuda.call('cuMemFreeAsync_ptsz', cuda.get('cuMemAllocAsync_ptsz', MiB, 0), 0)",
    ),
    "pool-shrinks-at-sync": (
        0,
        """
cuda.call('cuMemFreeAsync', cuda.get('cuMemAllocAsync', MiB, 0), 0)
cuda.call('cuStreamSynchronize', 0)""",
    ),
    "own-pool": (
        96,
        """
pool = cuda.get('cuMemPoolCreate', pinned_on(0))
[cuda.get('cuMemAllocFromPoolAsync', 40 * MiB, pool, 0) for _ in range(2)]""",
    ),
    "own-pool-destroyed": (
        0,
        """
pool = cuda.get('cuMemPoolCreate', pinned_on(0))
cuda.call('cuMemFree_v2', cuda.get('cuMemAllocFromPoolAsync', 40 * MiB, pool, 0))
cuda.call('cuMemPoolDestroy', pool)""",
    ),
    "captured": (
        32,
        """
stream = cuda.get('cuStreamCreate', 1)
cuda.call('cuStreamBeginCapture_v2', stream, 0)
cuda.get('cuMemAllocAsync', MiB, stream)
cuda.call('cuStreamEndCapture', stream, packed(''))""",
    ),
    "virtual-released-but-mapped": (
        12,
        "[cuda.call('cuMemRelease', h) for h in mapped(cuda, 4 * MiB, 3)[1]]",
    ),
    "virtual-unmapped-but-held": (
        4,
        "cuda.call('cuMemUnmap', mapped(cuda, 4 * MiB)[0], 4 * MiB)",
    ),
    "virtual-many-unmapped-at-once": (
        4,
        """
address, handles = mapped(cuda, 4 * MiB, 3)
[cuda.call('cuMemRelease', h) for h in handles]
cuda.call('cuMemUnmap', address, 8 * MiB)""",
    ),
    "virtual-retained": (
        4,
        """
address, (handle,) = mapped(cuda, 4 * MiB)
cuda.get('cuMemRetainAllocationHandle', address + 100)
cuda.call('cuMemRelease', handle)
cuda.call('cuMemUnmap', address, 4 * MiB)""",
    ),
    "virtual-on-the-host": (0, "cuda.get('cuMemCreate', 4 * MiB, packed('iiii', 1, 0, 3, 0), 0)"),
    "virtual-without-a-context": (
        4,
        """
thread = threading.Thread(target=lambda: cuda.get('cuMemCreate', 4 * MiB, pinned_on(0), 0))
thread.start(); thread.join()""",
    ),
    "reset-spares-pools-and-virtual": (
        36,
        """
cuda.get('cuMemAlloc_v2', 10 * MiB); cuda.get('cuMemAllocAsync', MiB, 0); mapped(cuda, 4 * MiB)
cuda.call('cuDevicePrimaryCtxReset', 0)
start()""",
    ),
    "last-release": (
        0,
        "cuda.get('cuMemAlloc_v2', MiB); cuda.call('cuDevicePrimaryCtxRelease_v2', 0); start()",
    ),
    "not-the-last-release": (
        10,
        "start(); cuda.get('cuMemAlloc_v2', 10 * MiB); cuda.call('cuDevicePrimaryCtxRelease', 0)",
    ),
    "context-destroyed": (
        2,
        """
cuda.get('cuMemAlloc_v2', 2 * MiB)
context = cuda.get('cuCtxCreate_v2', 0, 0)
cuda.get('cuMemAlloc_v2', 10 * MiB)
cuda.call('cuCtxDestroy_v2', context)""",
    ),
    "failed-free": (
        10,
        "assert cuda.status('cuMemFreeHost', cuda.get('cuMemAlloc_v2', 10 * MiB)) == 1",
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_live_bytes(cuwhy, route):
    mebibytes, code = ROUTES[route]
    result = cuwhy.job(f"cuda = start()\n{code}\ncuda.get('cuMemAlloc_v2', 1000 * MiB)")
    assert result.stderr.startswith("cuMemAlloc_v2 failed with 2"), result.stderr
    report = cuwhy.explain()
    assert report["memory"]["direct"] == mebibytes * MiB
    assert (report["memory"]["context"], report["memory"]["unexplained"]) == (CONTEXT, 0)
    assert sum(holder["bytes"] for holder in report["holders"]) == mebibytes * MiB


def test_memory_that_is_not_the_gpus_is_logged_all_the_same(cuwhy):
    cuwhy.job("""
        cuda = start()
        cuda.call('cuMemFree_v2', cuda.get('cuMemAllocManaged', 4096, 1))
        cuda.call('cuMemFreeHost', cuda.get('cuMemHostAlloc', 8192, 0))
    """)
    managed, free, pinned, unpin = cuwhy.log("--call", "cuMem*")
    assert (managed["call"], managed["args"]["bytesize"]) == ("cuMemAllocManaged", 4096)
    assert (free["call"], free["args"]["dptr"]) == ("cuMemFree", managed["args"]["dptr"])
    assert (pinned["call"], pinned["args"]["bytesize"]) == ("cuMemHostAlloc", 8192)
    assert (unpin["call"], unpin["args"]["p"]) == ("cuMemFreeHost", pinned["args"]["pp"])


def test_blocks_count_on_their_own_gpu(cuwhy):
    cuwhy.job(
        """
        start(0).get('cuMemAlloc_v2', 100 * MiB)
        start(0).get('cuMemCreate', 4 * MiB, pinned_on(1), 0)
        start(1).get('cuMemAlloc_v2', 1000 * MiB)
        """,
        gpu="1Gx2",
    )
    report = cuwhy.explain()
    assert (report["failure"]["device"], report["memory"]["direct"]) == (1, 4 * MiB)
