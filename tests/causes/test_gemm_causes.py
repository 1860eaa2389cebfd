import pytest
from cures import assert_passes, diagnose, environment_in
from support import BARE_DRIVER, sources_in, text_of, torch_python, verdict_of

START = "cuda = start(); gemm = Gemm(13, cuda)\n"
FINISH = "\ncuda.call('cuCtxSynchronize')"
FLOAT16, BFLOAT16 = 2, 14


def all_of(kind):
    return f"Atype={kind}, Btype={kind}, Ctype={kind}"


@pytest.mark.parametrize(
    ("broken", "argument", "words", "cured"),
    [
        (
            "cuda.call('cuMemFree_v2', gemm.legal['B']); gemm.ex()",
            "B",
            "B had been freed",
            "gemm.ex(); cuda.call('cuMemFree_v2', gemm.legal['B'])",
        ),
        (
            "gemm.ex(n=16384, B=cuda.get('cuMemAlloc_v2', 2 * MiB))",
            "C",
            "Allocate at least 4194304 bytes for C",
            "gemm.ex(n=16384, C=cuda.get('cuMemAlloc_v2', 4194304))",
        ),
        (
            "far = start(1).get('cuMemAlloc_v2', MiB); start(0); gemm.ex(A=far)",
            "A",
            "Allocate A on GPU 0",
            "gemm.ex(A=cuda.get('cuMemAlloc_v2', MiB))",
        ),
    ],
    ids=["freed", "overrun", "another GPU"],
)
def test_a_bad_operand_fails_a_later_call(cuwhy, broken, argument, words, cured):
    result = cuwhy.job(START + broken + FINISH, "--sim-strict", gpu="1Gx2")
    report = diagnose(cuwhy, result, "gemm-bad-operand")
    assert (report["failure"]["call"], report["failure"]["argument"]) == (
        "cuCtxSynchronize",
        argument,
    )
    assert words in text_of(report)
    assert_passes(cuwhy.job(START + cured + FINISH, "--sim-strict", gpu="1Gx2"))


def test_types_that_are_in_no_table(cuwhy):
    job = START + "sys.exit(gemm.ex(Atype=%d, Btype=2))"
    report = diagnose(cuwhy, cuwhy.job(job % 0), "gemm-unsupported-types")
    assert "or A to CUDA_R_16F" in text_of(report)
    assert_passes(cuwhy.job(job % FLOAT16))


def test_types_that_this_gpu_lacks(cuwhy):
    job = START + "sys.exit(gemm.ex(%s))"
    report = diagnose(
        cuwhy,
        cuwhy.job(job % all_of(BFLOAT16), "--sim-strict", gpu="v100"),
        "gemm-unsupported-types",
    )
    assert "needs compute capability 8.0" in text_of(report)
    assert "Use float16" in text_of(report)
    assert_passes(cuwhy.job(job % all_of(FLOAT16), "--sim-strict", gpu="v100"))


def test_one_status_from_a_wrong_shape_and_from_mixed_libraries(cuwhy):
    job = START + "sys.exit(gemm.typed(lda=%d))"
    mixed = ["--sim-strict", "--sim-version=cublasLt=13.0.2"]
    reports = [
        diagnose(cuwhy, cuwhy.job(job % 8), "gemm-bad-argument"),
        diagnose(cuwhy, cuwhy.job(job % 64, *mixed), "library-mismatch"),
    ]
    assert {report["failure"]["status"] for report in reports} == {"CUBLAS_STATUS_INVALID_VALUE"}


@pytest.mark.parametrize("call", ["gemm.cublas.get('cublasCreate_v2')", "sys.exit(gemm.ex())"])
def test_cublas_is_a_bystander_to_a_kernels_fault(cuwhy, call):
    job = START + f"launch(cuda, load_kernel(cuda, 'look_up_rows', '%s'))\n{call}"
    result = cuwhy.job(job % "trap;")
    report = diagnose(cuwhy, result, "earlier-device-fault")
    assert report["failure"]["call"].startswith("cublas")
    assert "Newest first: look_up_rows" in result.stderr
    again = diagnose(
        cuwhy, cuwhy.job(job % "trap;", env=environment_in(report)), "earlier-device-fault"
    )
    assert "the newest kernel is the one that faulted" in text_of(again)
    assert_passes(cuwhy.job(job % "ret;"))


def test_a_cublas_that_is_older_than_the_gpu(cuwhy):
    job = "sys.exit(Gemm(12, start()).ex())"

    def run(version):
        versions = [f"--sim-version={library}={version}" for library in ("cublas", "cublasLt")]
        return cuwhy.job(job, "--sim-strict", *versions, gpu="rtx5090")

    assert "for CUDA 12.8 or later" in text_of(
        diagnose(cuwhy, run("12.4.5"), "build-too-old-for-gpu")
    )
    assert_passes(run("12.8.0"))


def test_a_legal_gemm_gets_its_whole_story(cuwhy):
    job = cuwhy.script(
        """
        import torch
        model = torch.nn.Linear(96, 48, bias=False).cuda()
        for rows in (16, 16, 24):
            inputs = torch.randn(rows, 96, device='cuda')
            outputs = model(inputs)
        """,
        prelude="",
    )[1]
    python = torch_python("2.11")
    result = cuwhy.simulate(
        "1G", "--sim-fault=cublasSgemm=CUBLAS_STATUS_INTERNAL_ERROR@3", python, job
    )
    report = diagnose(cuwhy, result, "unknown")
    assert verdict_of(report)[1] == "possible"
    a, b, c = report["failure"]["operands"]
    assert (a["name"], a["shape"], a["state"]) == ("weight", [48, 96], "live")
    assert (b["shape"], c["shape"]) == ([24, 96], [24, 48])
    assert "torch.randn" in sources_in(b["stack"])[0]
    before = report["failure"]["last_success"]
    assert (before["count"], before["args"]["n"], report["failure"]["args"]["n"]) == (2, 16, 24)
    for words in ("arguments are legal", "Each operand is alive", "libraries agree", "cuwhy repro"):
        assert words in text_of(report)
    assert "no earlier fault" in text_of(report)


def test_what_could_not_be_read_is_not_ruled_out(cuwhy):
    job = """
        operands = packed("f", 1), 8, 0, 4, 8, 0, 4, packed("f", 0), 8, 0, 4
        Library("libcublas.so.13").call("cublasGemmEx", 8, 0, 0, 4, 4, 4, *operands, 68, -1)
    """
    cuwhy.run(*cuwhy.script(job), env=BARE_DRIVER)
    report = cuwhy.explain()
    assert verdict_of(report) == ("unknown", "possible")
    assert "version is unknown" in text_of(report)
    assert "agree" not in text_of(report)
    assert "no earlier fault" not in text_of(report)
    assert {"library-mismatch", "earlier-device-fault"} <= set(report["verdict"]["alternatives"])
