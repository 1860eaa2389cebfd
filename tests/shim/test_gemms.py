import re

import pytest
from support import CACHE


def declared_gemms():
    """Every GEMM in NVIDIA's header, with its parameters' types and names."""
    header = (CACHE / "cuda-13/include/cublas_api.h").read_text()
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    found = re.findall(r"CUBLASWINAPI\s+(cublas[A-Z]?[gG]emm\w*)\((.*?)\);", header, re.DOTALL)
    return {name: re.findall(r"(\w+)\s*(?:\[\])?\s*(?:,|$)", text) for name, text in found}


def test_every_gemm_in_the_header_is_recorded_with_every_argument(cuwhy):
    gemms = declared_gemms()
    assert len(gemms) == 56
    # A null handle makes the library return at once, so each argument can be a number of its own.
    cuwhy.job(f"""
        cublas = Library('libcublas.so.13')
        for name, parameters in {gemms}.items():
            cublas.status(name, 0, *range(1001, 1000 + len(parameters)))
    """)
    calls = cuwhy.log("--call", "cublas*")
    assert [call["call"] for call in calls] == [name.replace("_v2", "") for name in gemms]
    for call, parameters in zip(calls, gemms.values()):
        recorded = [int(str(call["args"][name]), 0) for name in parameters]
        assert recorded == [0, *range(1001, 1000 + len(parameters))], call["call"]


@pytest.mark.parametrize("major", [11, 12, 13])
def test_a_gemm_is_recorded_in_words(cuwhy, major):
    cuwhy.job(f"assert Gemm({major}, start(1)).ex(transb=1, ldb=32) == 0", gpu="1Gx2")
    (call,) = cuwhy.log("--call", "cublasGemmEx")
    assert (call["status"], call["device"], call["thread"]) == (
        "CUBLAS_STATUS_SUCCESS",
        1,
        call["pid"],
    )
    expected = {
        "transa": "CUBLAS_OP_N",
        "transb": "CUBLAS_OP_T",
        "m": 64,
        "ldb": 32,
        "Atype": "CUDA_R_32F",
        "computeType": "CUBLAS_COMPUTE_32F",
        "algo": "CUBLAS_GEMM_DEFAULT",
        "alphaValue": 1.5,
        "betaValue": 0.25,
    }
    assert {name: call["args"][name] for name in expected} == expected


def test_scalars_are_read_only_where_that_is_safe(cuwhy):
    result = cuwhy.job("""
        gemm = Gemm(13, start())
        halves = dict(Atype=2, Btype=2, Ctype=2, computeType=64)
        assert gemm.ex(**halves, alpha=packed('e', -2.5), beta=packed('e', 0)) == 0
        assert gemm.ex(m=-1, alpha=gemm.legal['A']) == 7
        gemm.cublas.call('cublasSetPointerMode_v2', gemm.legal['handle'], 1)
        assert gemm.ex(alpha=gemm.legal['A'], beta=gemm.legal['A']) == 0
    """)
    assert result.returncode == 0, result.stderr
    assert [c["args"]["alphaValue"] for c in cuwhy.log("--call", "*Ex")] == [-2.5, None, None]


def test_calls_inside_a_hooked_call_are_recorded_too(cuwhy):
    cuwhy.job("Gemm(13, start())")
    inner, outer = cuwhy.log("--last", "2")
    assert (inner["call"], inner["depth"]) == ("cuMemAlloc", 1)
    assert (outer["call"], outer["depth"]) == ("cublasCreate", 0)


def test_a_sticky_error_comes_with_the_last_kernels_and_the_drivers_log(cuwhy):
    cuwhy.job(
        """
        cuda = start()
        for name in ['first', '_Z6secondv']:
            assert launch(cuda, load_kernel(cuda, name)) == 0
        cuda.status('cuCtxSynchronize')
        cuda.call('cuMemFree_v2', 0)
        """,
        "--sim-fault=cuCtxSynchronize=CUDA_ERROR_ILLEGAL_ADDRESS",
    )
    failure = cuwhy.explain()["failure"]
    assert failure["call"] == "cuCtxSynchronize"
    assert failure["last_kernels"] == ["second()", "first"]
    assert "cuCtxSynchronize: ordered fault" in failure["driver_log"]


FAILING_CALLS = {
    "cuInit": "",
    "cuDeviceGet": "cuda.get('cuDeviceGet', 0)",
    "cuDevicePrimaryCtxRetain": "",
    "cuModuleLoadData": "load_kernel(cuda)",
    "cuLaunchKernel": "sys.exit(launch(cuda, load_kernel(cuda)))",
    "cuMemcpyHtoD": "cuda.call('cuMemcpyHtoD_v2_ptds', 1, 1, 1)",
    "cuMemcpyAsync": "cuda.call('cuMemcpyAsync', 1, 1, 1, 0)",
    "cuMemsetD8": "cuda.call('cuMemsetD8_v2', 1, 1, 1)",
    "cuStreamSynchronize": "cuda.call('cuStreamSynchronize_ptsz', 0)",
    "cuEventQuery": "cuda.call('cuEventQuery', 1)",
}


@pytest.mark.parametrize("call", FAILING_CALLS)
def test_other_calls_are_recorded_when_they_fail(cuwhy, call):
    cuwhy.job(f"cuda = start()\n{FAILING_CALLS[call]}", f"--sim-fault={call}=999")
    failure = cuwhy.explain()["failure"]
    assert (failure["call"], failure["status"]) == (call, "CUDA_ERROR_UNKNOWN")


def test_not_ready_is_no_failure(cuwhy):
    cuwhy.job("start().call('cuStreamQuery', 0)", "--sim-fault=cuStreamQuery=CUDA_ERROR_NOT_READY")
    assert cuwhy.log("--failed") == []
