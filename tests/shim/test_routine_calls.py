"""After its first call a frequent hook takes a shorter path, which must lose nothing."""

import signal

import pytest
from support import text_of

TYPES = "Atype={0}, Btype={0}, Ctype={0}, computeType={1}"
# The call, and the alpha that it has.
PRODUCTS = {
    "floats": ("gemm.typed()", 1.5),
    "mixed": ("gemm.ex(transb=1, ldb=32)", 1.5),
    "halves": (f"gemm.ex({TYPES.format(2, 64)}, alpha=halves, beta=halves)", -2.5),
    "doubles": (f"gemm.ex({TYPES.format(1, 70)}, alpha=doubles, beta=doubles)", 0.1),
    "empty": ("gemm.ex(m=0, alpha=8)", None),
    "on-device": ("on_device() or gemm.ex(alpha=gemm.legal['A'], beta=gemm.legal['A'])", None),
    "lt": ("gemm.matmul(a=(16, 64, 24), transa=1)", 1.5),
}


def without_handles(arguments):
    """Each cuBLASLt product of the job makes its own."""
    return {
        name: without_handles(value) if isinstance(value, dict) else value
        for name, value in arguments.items()
        if name not in ("lightHandle", "address")
    }


@pytest.mark.parametrize("product", PRODUCTS)
def test_a_repeated_gemm_is_recorded_as_the_first_was(cuwhy, product):
    call, alpha = PRODUCTS[product]
    result = cuwhy.job(
        f"""
        gemm = Gemm(13, start(1))
        halves, doubles = packed('e', -2.5), packed('d', 0.1)
        on_device = lambda: gemm.cublas.call('cublasSetPointerMode_v2', gemm.legal['handle'], 1)
        for _ in range(3):
            assert ({call}) == 0
        """,
        gpu="1Gx2",
    )
    assert result.returncode == 0, result.stderr
    calls = cuwhy.log("--call", "cublas*m*")
    assert [(c["device"], c["depth"], c["args"]["alphaValue"]) for c in calls] == [
        (1, 0, alpha)
    ] * 3
    first, *later = (without_handles(c["args"]) for c in calls)
    assert later == [first, first]


def test_each_matmul_has_its_own_descriptors(cuwhy):
    cuwhy.job("""
        gemm = Gemm(13, start())
        for n in (8, 16, 32):
            assert gemm.matmul(b=(16, n, 16), c=(64, n, 64 + n)) == 0
    """)
    layouts = [
        [(call["args"][name]["cols"], call["args"][name]["ld"]) for name in ("Cdesc", "Ddesc")]
        for call in cuwhy.log("--call", "cublasLtMatmul")
    ]
    assert layouts == [[(n, 64 + n)] * 2 for n in (8, 16, 32)]


REPEATED = {
    "cublasGemmEx": "gemm.ex()",
    "cublasLtMatmul": "gemm.matmul()",
    "cuLaunchKernel": "launch(cuda, kernel)",
    "cuMemsetD8": "cuda.status('cuMemsetD8_v2', gemm.legal['A'], 1, 1)",
}


@pytest.mark.parametrize("call", REPEATED)
def test_a_failure_after_many_successes_is_recorded(cuwhy, call):
    status = "CUBLAS_STATUS_EXECUTION_FAILED" if "cublas" in call else "CUDA_ERROR_UNKNOWN"
    result = cuwhy.job(
        f"""
        cuda = start()
        gemm, kernel = Gemm(13, cuda), load_kernel(cuda)
        sys.exit([{REPEATED[call]} != 0 for _ in range(5)].index(True))
        """,
        f"--sim-fault={call}={status}@4",
    )
    assert result.returncode == 3, result.stderr
    assert [(c["call"], c["status"]) for c in cuwhy.log("--failed")] == [(call, status)]


def test_a_crash_names_the_repeated_call_and_not_a_longer_name_before_it(cuwhy):
    result = cuwhy.job("""
        gemm = Gemm(13, cuda := start())
        assert gemm.matmul() == 0
        handle = gemm.lt.get('cublasLtCreate')
        cuda.get('cuDevicePrimaryCtxRetain', 0)
        gemm.lt.status('cublasLtMatmul', handle, *[8] * 11, 0, 0, 0, 0)
    """)
    assert result.returncode == -signal.SIGSEGV
    assert "entered cublasLtMatmul, which never returned" in text_of(cuwhy.explain())


def test_a_forked_child_defines_its_calls_in_its_own_dump(cuwhy):
    result = cuwhy.job("""
        gemm = Gemm(13, start())
        assert gemm.ex() == gemm.ex() == 0
        if (child := os.fork()) == 0:
            gemm.ex(m=5), gemm.ex(m=6)
            os._exit(0)
        os.wait()
        assert gemm.ex(m=7) == 0
        print(os.getpid(), child)
    """)
    parent, child = map(int, result.stdout.split())
    calls = [(c["pid"], c["args"]["m"]) for c in cuwhy.log("--call", "cublasGemmEx")]
    assert calls == [(parent, 64), (parent, 64), (child, 5), (child, 6), (parent, 7)]
