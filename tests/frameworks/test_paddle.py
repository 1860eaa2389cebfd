"""Paddle 3.3's real pool, through a device plugin, and 2.6's hooks on the host's memory."""

import pytest
from cures import assert_passes, diagnose, value_in
from engines import compare_counters, older_paddle_on_host, paddle
from support import MiB, sources_in, text_of


@pytest.mark.parametrize("version", ["3.3", "2.6"])
def test_live_bytes_equal_paddles_counter(cuwhy, version):
    is_new = version == "3.3"
    run = (
        paddle(cuwhy, "1G", "paddle_loop.py", "none")
        if is_new
        else older_paddle_on_host(cuwhy, "none")
    )
    own, recorded = compare_counters(cuwhy, run)
    assert len(set(own)) >= 6
    assert recorded == own
    tensors = cuwhy.log("--call=tensorAlloc")
    assert all(each["args"]["shape"] is not None for each in tensors)
    # The head's weight gets its gradient from the node that its own line made.
    gradients = [each for each in tensors if each["args"]["shape"] == [64, 512]]
    assert any(
        {"outputs.mean().backward()", "return self.head(x)"} <= set(sources_in(each["stack"]))
        for each in gradients
    )


def test_the_founding_report_gives_each_models_state(cuwhy):
    report = diagnose(cuwhy, paddle(cuwhy, "1G", "founding_paddle.py"), "optimizer-state")
    text = text_of(report)
    assert "a smaller batch cannot help" in text
    assert "reader: parameters 136 MiB, gradients 136 MiB, AdamW state 272 MiB" in text
    assert "ranker: parameters 124 MiB, gradients 124 MiB, AdamW state 248 MiB" in text
    names = {(holder["category"], holder["name"]) for holder in report["holders"]}
    assert {
        ("parameter", "reader.*.linear1.weight"),
        ("gradient", "reader.*.linear1.weight.grad"),
        ("optimizer", "reader.*.linear1.weight.moment1"),
    } <= names
    assert "stop_gradient = True" in text
    assert not any(word in text for word in ("torch", "FSDP", "requires_grad"))
    for cure in ("freeze", "sgd"):
        assert_passes(paddle(cuwhy, "1G", "founding_paddle.py", cure))


def test_a_leak_has_its_keeper(cuwhy):
    result = paddle(cuwhy, "64M", "paddle_loop.py", "leak", 1024)
    report = diagnose(cuwhy, result, "leak")
    kept = report["holders"][0]
    assert (kept["name"], kept["shape"], kept["kept_by"]) == ("head", [1024, 512], "history")
    assert ".numpy()" in text_of(report)
    assert "cuwhy fix" not in result.stderr
    assert_passes(paddle(cuwhy, "64M", "paddle_loop.py", "leak-cured", 1024))


def test_an_evaluation_keeps_its_graphs(cuwhy):
    report = diagnose(
        cuwhy, paddle(cuwhy, "128M", "paddle_loop.py", "evaluate"), "graph-kept-in-eval"
    )
    assert report["holders"][0]["kept_by"] == "the autograd graph of history"
    assert "with paddle.no_grad():" in text_of(report)
    assert_passes(paddle(cuwhy, "128M", "paddle_loop.py", "evaluate-cured"))


def test_a_checkpoint_can_be_loaded_on_the_host(cuwhy):
    report = diagnose(cuwhy, paddle(cuwhy, "120M", "paddle_loop.py", "load"), "checkpoint-load")
    assert "return_numpy=True" in text_of(report)
    assert_passes(paddle(cuwhy, "120M", "paddle_loop.py", "load-cured"))


def test_a_refusal_in_the_backward_pass_has_its_forward_line(cuwhy):
    result = paddle(cuwhy, "120M", "paddle_loop.py", "backward")
    failure = cuwhy.explain()["failure"]
    assert (failure["requested"], failure["phase"]) == (64 * MiB, "backward"), result.stderr
    assert sources_in(failure["stack"]) == ["loss.backward()", "loss = table[:1].sum()"]


def test_activations_are_cured_by_the_batch_or_by_recomputing(cuwhy):
    report = diagnose(cuwhy, paddle(cuwhy, "512M", "paddle_deep.py", 12288), "gpu-too-small")
    assert "fleet.utils.recompute" in text_of(report)
    assert_passes(paddle(cuwhy, "512M", "paddle_deep.py", int(value_in(report, "batch_size"))))
    assert_passes(paddle(cuwhy, "512M", "paddle_deep.py", 12288, "recompute"))


def test_a_model_that_recomputes_is_not_told_to(cuwhy):
    result = paddle(cuwhy, "512M", "paddle_deep.py", 98304, "recompute")
    assert "fleet.utils.recompute" not in text_of(diagnose(cuwhy, result, "gpu-too-small"))
