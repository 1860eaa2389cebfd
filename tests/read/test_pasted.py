import json
import os
import subprocess

import pytest
from pasted import DAMAGE, FULL, TEXTS, TRACEBACK, torch_1
from support import CUWHY, TORCH_VERSIONS, GiB, MiB, assert_one_line, text_of, verdict_of


def explain(cuwhy, content):
    path = cuwhy.folder / "error.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return cuwhy.explain(path)


@pytest.mark.parametrize("name", TEXTS)
def test_each_format_in_each_state_of_damage(cuwhy, name):
    expected, text = TEXTS[name]
    report = explain(cuwhy, text)
    verdict = report["verdict"]
    assert report["source"] == "text"
    if expected.endswith("?"):
        assert expected[:-1] in [verdict["cause"], *verdict["alternatives"][:3]]
        assert verdict["confidence"] == "possible"
        assert "cannot tell" in text_of(report)
        assert "cuwhy run" in text_of(report)
    else:
        assert verdict["cause"] == expected
    verdicts = {how: verdict_of(explain(cuwhy, damage(text))) for how, damage in DAMAGE.items()}
    assert verdicts == dict.fromkeys(DAMAGE, verdict_of(report))


@pytest.mark.parametrize("version", TORCH_VERSIONS)
def test_pytorchs_own_text_gives_the_recordings_figures(cuwhy, version):
    job = "kept = [torch.empty(60 * MiB, device='cuda') for _ in range(9)]"
    result = cuwhy.torch_job(job, gpu="2G", version=version, env={"CUWHY_QUIET": "1"})
    recorded, pasted = cuwhy.explain(), explain(cuwhy, result.stderr)
    assert pasted["verdict"]["cause"] == recorded["verdict"]["cause"] == "gpu-too-small"
    assert pasted["failure"]["requested"] == 240 * MiB
    assert pasted["failure"]["stack"][0]["line"] == 2
    for part in ("total", "tensors", "free"):
        assert pasted["memory"][part] == pytest.approx(recorded["memory"][part], rel=0.01)


def test_figures_and_fixes(cuwhy):
    assert explain(cuwhy, TEXTS["parameter"][1])["failure"]["argument"] == "ldb"
    assert explain(cuwhy, TEXTS["llama.cpp"][1])["failure"]["requested"] == 5 * GiB
    assert "--gpu-memory-utilization 0.65" in text_of(explain(cuwhy, TEXTS["vllm"][1]))
    report = explain(cuwhy, TEXTS["taichi"][1])
    assert [(each["name"], each["bytes"]) for each in report["neighbours"]] == [
        ("Xorg", 2900 * MiB),
        ("kwin", 590 * MiB),
    ]
    assert report["verdict"]["fixes"][0]["env"] == {"TI_DEVICE_MEMORY_GB": "0.42"}
    report = explain(cuwhy, DAMAGE["GBK"](TRACEBACK + FULL))
    assert report["failure"]["stack"][0]["file"] == "/srv/实验/train.py"


def test_the_first_rank_to_fail_is_read_among_the_others_lines(cuwhy):
    giant = torch_1("96.00 GiB", 23.7, 1.2, "21.00 GiB", 1.3)
    lines = [
        f"[rank2]: {giant[:70]}",
        "[rank0]: RuntimeError: Connection closed by peer",
        f"[rank2]: {giant[70:]}",
        f"[rank1]: {FULL}",
    ]
    report = explain(cuwhy, "\n".join(lines))
    assert (report["verdict"]["cause"], report["failure"]["rank"]) == ("giant-allocation", 2)


def test_an_error_that_the_job_got_past_is_not_blamed_firmly(cuwhy):
    report = explain(cuwhy, f"{TEXTS['torch 1, giant'][1]}\nretrying\n{TRACEBACK}KeyError: 'x'")
    assert verdict_of(report)[1] == "possible"
    assert report["verdict"]["alternatives"][0] == "not-cuda"


@pytest.mark.parametrize("lines_after", [0, 20000])
def test_a_log_of_a_gibibyte_in_constant_memory(cuwhy, lines_after):
    line = b"step 1 loss 0.25 max memory allocated 9000 MiB on cuda:0\n"
    block = line * (MiB // len(line))
    limited = ["prlimit", f"--as={200 * MiB}", CUWHY, "explain", "--json", "-"]
    with cuwhy.start(*limited, stdin=subprocess.PIPE, text=False, errors=None) as process:
        for _ in range(8 if lines_after else 1024):
            process.stdin.write(block)
        error = TEXTS["torch 1, gaps"][1].encode()
        out, _ = process.communicate(error + b"\n" + line * lines_after)
    assert json.loads(out)["verdict"]["cause"] == "fragmentation"


def test_input_that_is_no_error(cuwhy):
    report = explain(cuwhy, "epoch 1 done\n")
    assert (report["verdict"]["summary"], report["failure"]) == ("this text has no GPU error", None)
    for content, words in {
        b"": "is empty",
        b"\0" * 99: "binary",
        os.urandom(9999): "binary",
    }.items():
        (cuwhy.folder / "input").write_bytes(content)
        assert_one_line(cuwhy("explain", "input"), 2, words)
    assert_one_line(cuwhy("explain", CUWHY), 2, "binary")
    assert_one_line(cuwhy("explain", "-"), 2, "standard input is empty")


def test_a_text_cannot_steer_the_terminal(cuwhy):
    text = TRACEBACK.replace("run(model)", "run('\x1b]0;title\x07\x9b')") + FULL
    shown = cuwhy("explain", "-", stdin=text).stdout
    assert "train.py:61" in shown
    assert not set(shown) & set("\x1b\x07\x9b")
