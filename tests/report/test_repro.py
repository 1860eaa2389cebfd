import pytest
from support import CACHE, assert_one_line

CALLS = {
    "ex": "gemm.ex(lda=8, transb=1, ldb=32)",
    "typed": "gemm.typed(m=-5)",
    "half": "gemm.ex(Atype=2, Btype=2, Ctype=2, computeType=64, ldc=3, alpha=packed('e', 2))",
    "null": "gemm.ex(alpha=0)",
    "lt": "gemm.matmul(a=(64, 16, 32))",
}


def without_addresses(arguments):
    if isinstance(arguments, dict):
        return {name: without_addresses(value) for name, value in arguments.items()}
    return arguments != "0x0" if str(arguments).startswith("0x") else arguments


@pytest.mark.parametrize("name", CALLS)
def test_the_program_makes_the_same_call(cuwhy, name):
    cuwhy.job(f"gemm = Gemm(13, start()); sys.exit({CALLS[name]})")
    original = cuwhy.explain()["failure"]
    assert cuwhy("repro", "-o", "repro.cpp").returncode == 0

    toolkit = CACHE / "cuda-13"
    libraries = [toolkit / f"lib/lib{name}.so.13" for name in ("cublas", "cublasLt", "cudart")]
    built = cuwhy.bare(
        "g++", "-Wall", "-Werror", "-isystem", toolkit / "include", "repro.cpp", *libraries
    )
    assert built.returncode == 0, built.stderr
    result = cuwhy.simulate("1G", "./a.out")
    assert result.returncode == 1, result.stderr
    again = cuwhy.explain()["failure"]
    assert (again["call"], again["status"]) == (original["call"], original["status"])
    assert without_addresses(again["args"]) == without_addresses(original["args"])


def test_a_file_name_stays_in_its_comment(cuwhy):
    name = "a\\\n#error b*/??/.py".replace("/", "|")
    cuwhy.simulate("1G", *cuwhy.script("sys.exit(Gemm(13, start()).ex(m=-1))", name))
    program = cuwhy("repro").stdout
    assert "#error" not in program
    assert program.splitlines()[1].startswith("// It was called from")


def test_what_cannot_be_written_is_refused(cuwhy):
    cuwhy.job("start().get('cuMemAlloc_v2', 4096 * MiB)")
    assert_one_line(cuwhy("repro"), 2, "cuMemAlloc, which is not a GEMM")
    cuwhy.job("sys.exit(Gemm(13, start()).ex(m=-1))")
    assert_one_line(cuwhy("repro", "-o", "job.py"), 2, "job.py exists")
    assert "Gemm" in (cuwhy.folder / "job.py").read_text()
    assert_one_line(cuwhy("repro", "-o", "missing/repro.cpp"), 2, "cannot write")
