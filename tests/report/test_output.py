import shutil

import pytest
from support import BUILT_JOBS, CUWHY, assert_one_line

TRAINER = BUILT_JOBS / "trainer13"


def test_the_report_leads_with_the_answer_and_the_users_line(cuwhy):
    lines = cuwhy.simulate("2G", TRAINER, 30000).stderr.splitlines()[2:]
    assert lines[0].startswith("cuwhy (simulated): out of memory on GPU 0")
    assert lines[3].endswith("in newMatrix")
    assert "cudaMalloc(&matrix" in lines[4]
    assert len(lines) <= 30
    assert max(map(len, lines[1:])) <= 100


def test_json_has_every_key_of_the_interface(cuwhy):
    cuwhy.simulate("2G", TRAINER, 30000)
    report = cuwhy.explain()
    assert (report["schema"], report["source"], report["neighbours"]) == (1, "recording", [])
    for part, keys in [
        (report["verdict"], "cause confidence summary evidence fixes alternatives"),
        (report["failure"], "call status message pid rank device requested argument"),
        (report["failure"], "tensor module stack"),
        (report["failure"]["stack"][0], "file line function"),
        (report["memory"], "total cap other_processes sibling_processes context direct"),
        (report["memory"], "tensors cached free unexplained"),
        (report["holders"][0], "bytes count category name shape dtype stack"),
        (report["processes"][0], "host pid rank exit_code signal peak"),
        (report["coverage"], "driver cublas nvml python tensors"),
        (cuwhy.log()[0], "time pid thread call status args stack"),
    ]:
        assert set(keys.split()) <= set(part)
    assert (report["coverage"]["driver"], report["coverage"]["cublas"]) == (True, True)


def test_log_filters_combine(cuwhy):
    cuwhy.simulate("2G", "sh", "-c", f"{TRAINER}; {TRAINER} 30000")
    everything = cuwhy.log()
    assert [call["time"] for call in everything] == sorted(call["time"] for call in everything)
    first, second = everything[0]["pid"], everything[-1]["pid"]
    assert len(cuwhy.log("--call", "cublasSgemm", "--pid", first)) == 16
    assert len(cuwhy.log("--call", "CUBLAS*gemm,cuInit", "--pid", second)) == 3
    assert cuwhy.log("--failed") == everything[-1:]
    assert cuwhy.log("--last", 3) == everything[-3:]
    assert cuwhy.log("--last", 0) == cuwhy.log("--failed", "--pid", first) == []
    assert "bytesize=491520000) = CUDA_ERROR_OUT_OF_MEMORY" in cuwhy("log", "--failed").stdout
    assert cuwhy.bare("sh", "-c", f"{CUWHY} log --stacks | head -1").stderr == ""


@pytest.mark.parametrize("arguments", [[], ["wrong"], ["log", "--last", "-1"], ["explain", "-x"]])
def test_bad_usage_gets_one_line(cuwhy, arguments):
    assert_one_line(cuwhy(*arguments), 2, "--help")


def test_names_from_the_job_stay_text(cuwhy):
    name = "tr\x1b[2Jai\udcffner 训练"
    program = shutil.copy(BUILT_JOBS / "static_runtime13", cuwhy.folder / name)
    outputs = [cuwhy.simulate("1G", "--out", name + ".runs", program).stderr]
    for command in (["explain"], ["explain", "--json"], ["log", "--stacks"]):
        outputs.append(cuwhy(*command, name + ".runs").stdout)
    outputs.append(cuwhy.run(name + "?").stderr)
    for output in outputs:
        assert "[2J" in output
        assert "\x1b" not in output
    assert "训练" in outputs[1]
