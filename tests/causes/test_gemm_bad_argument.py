import pytest
from support import text_of, verdict_of


def fail_with(cuwhy, call, *options):
    result = cuwhy.job(f"gemm = Gemm(13, start())\nsys.exit({call} != 0)", *options)
    assert result.returncode == 1
    return cuwhy.explain(), result.stderr


@pytest.mark.parametrize(
    ("call", "argument", "says", "cure"),
    [
        ("ex(lda=63)", "lda", "lda is 63, but must be at least m = 64", "ex(lda=64)"),
        ("ex(transa=1, lda=8)", "lda", "at least k = 16, because", "ex(transa=1, lda=16)"),
        ("typed(ldb=15)", "ldb", "ldb is 15, but must be at least k = 16", "typed(ldb=16)"),
        ("typed(transb=1)", "ldb", "at least n = 32", "typed(transb=1, ldb=32)"),
        ("ex(ldc=32)", "ldc", "row-major", "ex(ldc=64)"),
        ("ex(m=0, lda=0)", "lda", "lda is 0, but must be at least 1", "ex(m=0, lda=1)"),
        ("ex(n=3_000_000_000)", "n", "3000000000 wraps", "ex(n=2**31 - 1)"),
        ("ex(transa=ord('T'))", "transa", "transa is 84", "ex(transa=1)"),
        ("ex(beta=0)", "beta", "null pointer", "ex()"),
        ("typed(C=0)", "C", "null pointer", "typed()"),
        ("typed(handle=0)", "handle", "null pointer", "typed()"),
        ("matmul(a=(64, 16, 60))", "lda", "is 60, but must be at least rows = 64", "matmul()"),
        ("matmul(b=(16, 32, 8))", "ldb", "is 8, but must be at least rows = 16", "matmul()"),
        ("matmul(c=(64, 32, 32))", "ldc", "is 32, but must be at least rows = 64", "matmul()"),
        ("matmul(transa=1)", "Bdesc", "must have 64 rows", "matmul(a=(16, 64, 16), transa=1)"),
    ],
)
def test_the_argument_its_value_and_the_rule_are_named(cuwhy, call, argument, says, cure):
    report, printed = fail_with(cuwhy, f"gemm.{call}")
    assert verdict_of(report) == ("gemm-bad-argument", "proven")
    assert report["failure"]["argument"] == argument
    assert says in text_of(report)
    assert report["verdict"]["summary"] in printed
    assert cuwhy.job(f"sys.exit(Gemm(13, start()).{cure})").returncode == 0


def test_int8_alignment(cuwhy):
    report, _ = fail_with(cuwhy, "gemm.ex(Atype=3, Btype=3, Ctype=10, computeType=72, ldb=18)")
    assert (report["verdict"]["cause"], report["failure"]["argument"]) == (
        "gemm-bad-argument",
        "ldb",
    )


def test_legal_arguments_are_not_blamed(cuwhy):
    report, _ = fail_with(
        cuwhy, "gemm.ex()", "--sim-fault=cublasGemmEx=CUBLAS_STATUS_INVALID_VALUE"
    )
    assert (report["verdict"]["cause"], report["failure"]["argument"]) == ("unknown", None)
    assert "break no documented rule" in text_of(report)
    assert "libcublasLt.so.13" in text_of(report)


def test_a_short_lda_is_not_blamed_for_another_status(cuwhy):
    report, _ = fail_with(cuwhy, "gemm.ex(lda=1)", "--sim-fault=cublasGemmEx=13")
    assert report["verdict"]["cause"] == "unknown"


def test_descriptors_that_could_not_be_read_are_not_called_legal(cuwhy):
    call = "gemm.lt.status('cublasLtMatmul', gemm.lt.get('cublasLtCreate'), *[256] * 11, *[0] * 4)"
    report, _ = fail_with(cuwhy, call, "--sim-fault=cublasLtMatmul=13")
    assert verdict_of(report) == ("unknown", "possible")
    assert "computeDesc, Adesc, Bdesc, Cdesc, Ddesc could not be read" in text_of(report)
    assert "legal" not in text_of(report)
    assert "gemm-bad-argument" in report["verdict"]["alternatives"]


def test_a_call_with_only_null_descriptors_is_told_in_whole_sentences(cuwhy):
    report, _ = fail_with(cuwhy, "gemm.lt.status('cublasLtMatmulAlgoGetHeuristic', *[0] * 10)")
    assert "The call had no descriptor that could be read." in report["verdict"]["evidence"]
