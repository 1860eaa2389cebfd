"""Paddle 3.3's real pool, through a device plugin, and 2.6's hooks on the host's memory."""

import re

import pytest
from cures import assert_passes, diagnose, environment_in, free_port, value_in
from engines import PADDLE, compare_counters, paddle, paddle_environment, run_script
from support import JOBS, MiB, sources_in, text_of

each_version = pytest.mark.parametrize("wheel", ["paddle-3", "paddle-2"])


@pytest.mark.parametrize(
    "wheel", ["paddle-3", "paddle-2", pytest.param("paddle-gpu", marks=pytest.mark.exhaustive)]
)
def test_live_bytes_equal_paddles_counter(cuwhy, wheel):
    run = paddle(cuwhy, "1G", "paddle_loop.py", "none", wheel=wheel)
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
    report = diagnose(cuwhy, paddle(cuwhy, "11G", "founding_paddle.py"), "optimizer-state")
    text = text_of(report)
    assert "a smaller batch cannot help" in text
    assert "reader: parameters 1.49 GiB, gradients 1.49 GiB, AdamW state 2.98 GiB" in text
    assert "ranker: parameters 1.35 GiB, gradients 1.35 GiB, AdamW state 2.69 GiB" in text
    names = {(holder["category"], holder["name"]) for holder in report["holders"]}
    assert {
        ("parameter", "reader.*.linear1.weight"),
        ("gradient", "reader.*.linear1.weight.grad"),
        ("optimizer", "reader.*.linear1.weight.moment1"),
    } <= names
    assert "stop_gradient = True" in text
    assert not any(word in text for word in ("torch", "FSDP", "requires_grad"))
    for cure in ("freeze", "sgd"):
        assert_passes(paddle(cuwhy, "11G", "founding_paddle.py", cure))


def test_paddle_2_gives_each_models_state(cuwhy):
    script = cuwhy.script(
        """
        paddle.base.core.Place.is_custom_place = lambda _: True
        reader, ranker = (nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(n))) for n in (8, 4))
        weights = reader.parameters() + ranker.parameters()
        optimizer = getattr(paddle.optimizer, sys.argv[2])(0.1, parameters=weights)
        for _ in range(2):
            ranker(reader(paddle.ones([1, 1024]))).mean().backward()
            optimizer.step()
        """,
        prelude="import sys, paddle; from paddle import nn\n",
    )[1]
    result = paddle(cuwhy, "176M", script, "AdamW", wheel="paddle-2")
    report = diagnose(cuwhy, result, "optimizer-state")
    assert report["failure"]["phase"] == "optimizer"
    text = text_of(report)
    assert "a smaller batch cannot help" in text
    assert "reader: parameters 32.0 MiB, gradients 32.0 MiB, AdamW state 64.1 MiB" in text
    assert "ranker: parameters 16.0 MiB, gradients 16.0 MiB, AdamW state 32.0 MiB" in text
    assert {
        ("parameter", "reader.*.weight"),
        ("gradient", "ranker.*.weight.grad"),
        ("optimizer", "reader.*.weight.moment1"),
    } <= {(holder["category"], holder["name"]) for holder in report["holders"]}
    assert_passes(paddle(cuwhy, "176M", script, "SGD", wheel="paddle-2"))


@pytest.mark.exhaustive
def test_the_gpu_wheels_pool_and_its_own_limit(cuwhy):
    job = """
        import time
        held = []
        for rows in (100, 3000, 50000):
            held.append(paddle.empty([rows, 1024]))
            print("counter", time.time(), paddle.device.cuda.memory_allocated())
    """
    limit = {"FLAGS_gpu_memory_limit_mb": "100"}
    report = diagnose(cuwhy, run_script(cuwhy, "paddle-gpu", job, **limit), "framework-limit")
    assert report["failure"]["tensor"] == {"dtype": "float32", "shape": [50000, 1024]}
    cured = run_script(cuwhy, "paddle-gpu", job, **{**limit, **environment_in(report)})
    own, recorded = compare_counters(cuwhy, cured)
    assert recorded == own
    assert len(set(own)) == 3


@each_version
def test_a_leak_has_its_keeper(cuwhy, wheel):
    result = paddle(cuwhy, "64M", "paddle_loop.py", "leak", 1024, wheel=wheel)
    report = diagnose(cuwhy, result, "leak")
    kept = report["holders"][0]
    assert (kept["name"], kept["shape"], kept["kept_by"]) == ("head", [1024, 512], "history")
    assert ".numpy()" in text_of(report)
    assert "cuwhy fix" not in result.stderr
    assert_passes(paddle(cuwhy, "64M", "paddle_loop.py", "leak-cured", 1024, wheel=wheel))


def test_a_leak_outside_any_model_is_no_graph(cuwhy):
    job = """
        frames = []
        for _ in range(100):
            mask = paddle.ones([512, 1024])
            frames.append(paddle.ones([5120, 1024])%s)
    """
    report = diagnose(cuwhy, run_script(cuwhy, "paddle", job % ""), "leak")
    assert report["holders"][0]["kept_by"] == "frames"
    assert_passes(run_script(cuwhy, "paddle", job % ".numpy().mean()"))


@pytest.mark.exhaustive
def test_a_first_block_that_the_gpu_wheel_will_not_ask_for(cuwhy):
    flags = {"FLAGS_allocator_strategy": "naive_best_fit", "FLAGS_initial_gpu_memory_in_mb": "2000"}
    result = run_script(cuwhy, "paddle-gpu", "paddle.empty([4])", **flags)
    report = diagnose(cuwhy, result, "preallocation")
    (cuwhy.folder / "log").write_text(result.stderr.split("\ncuwhy (simulated)")[0])
    assert cuwhy.explain("log")["verdict"]["summary"] == report["verdict"]["summary"]
    flags.update(environment_in(report))
    assert_passes(run_script(cuwhy, "paddle-gpu", "paddle.empty([4])", **flags))


@each_version
def test_an_evaluation_keeps_its_graphs(cuwhy, wheel):
    report = diagnose(
        cuwhy,
        paddle(cuwhy, "128M", "paddle_loop.py", "evaluate", wheel=wheel),
        "graph-kept-in-eval",
    )
    assert report["holders"][0]["kept_by"] == "the autograd graph of history"
    assert "with paddle.no_grad():" in text_of(report)
    assert_passes(paddle(cuwhy, "128M", "paddle_loop.py", "evaluate-cured", wheel=wheel))


def test_a_checkpoint_can_be_loaded_on_the_host(cuwhy):
    report = diagnose(cuwhy, paddle(cuwhy, "120M", "paddle_loop.py", "load"), "checkpoint-load")
    assert "return_numpy=True" in text_of(report)
    assert_passes(paddle(cuwhy, "120M", "paddle_loop.py", "load-cured"))


@each_version
def test_a_refusal_in_the_backward_pass_has_its_forward_line(cuwhy, wheel):
    result = paddle(cuwhy, "120M", "paddle_loop.py", "backward", wheel=wheel)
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


def test_activations_are_cured_by_mixed_precision(cuwhy):
    report = diagnose(cuwhy, paddle(cuwhy, "512M", "paddle_deep.py", 10240), "gpu-too-small")
    assert "auto_cast(custom_white_list={'elementwise_add'})" in text_of(report)
    assert_passes(paddle(cuwhy, "512M", "paddle_deep.py", 10240, "auto_cast"))


def on_each_gpu(cuwhy, gpu, ranks, *script):
    master = f"127.0.0.1:{free_port()}"
    variables = {
        **paddle_environment(cuwhy.folder),
        "PADDLE_DISTRI_BACKEND": "xccl",
        "PADDLE_XCCL_BACKEND": "plugin",
        "PADDLE_MASTER": master,
        "PADDLE_CURRENT_ENDPOINT": master,
        "PADDLE_TRAINER_ENDPOINTS": ",".join([master] * ranks),
        "PADDLE_TRAINERS_NUM": str(ranks),
        "FLAGS_selected_plugins": "0",
    }
    each_rank = f"""
        for rank in $(seq 0 {ranks - 1}); do
            CUDA_VISIBLE_DEVICES=$rank PADDLE_TRAINER_ID=$rank "$@" & ranks="$ranks $!"
        done
        for rank in $ranks; do wait $rank || exit; done
    """
    job = "sh", "-c", each_rank, "sh", PADDLE, *script
    return cuwhy.simulate(f"{gpu}x{ranks}", *job, env=variables)


def test_the_founding_report_fits_when_it_is_sharded(cuwhy):
    report = diagnose(cuwhy, paddle(cuwhy, "11G", "founding_paddle.py"), "optimizer-state")
    assert "group_sharded_parallel(level='p_g_os', segment_size=32768)" in text_of(report)
    ranks = int(value_in(report, "gpus"))
    assert_passes(on_each_gpu(cuwhy, "11G", ranks, JOBS / "founding_paddle.py", "plugin", "shard"))


def test_small_layers_are_sharded_only_with_the_advised_segment_size(cuwhy):
    job = """
        model = paddle.nn.Sequential(*(paddle.nn.Linear(1024, 1024) for _ in range(40)))
        optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
        if sys.argv[1:]:
            paddle.distributed.init_parallel_env()
            shard = paddle.distributed.sharding.group_sharded_parallel
            shard(model, optimizer, level="p_g_os", **eval(sys.argv[1]))
        for _ in range(2):
            model(paddle.ones([1, 1024])).mean().backward()
            optimizer.step()
            optimizer.clear_grad()
    """
    report = diagnose(cuwhy, run_script(cuwhy, "paddle", job, "512M"), "optimizer-state")
    size = re.search(r"segment_size=\d+", text_of(report))[0]
    ranks = int(value_in(report, "gpus"))
    script = cuwhy.script(job, prelude="import sys, paddle; paddle.set_device('plugin')\n")[1]
    assert_passes(on_each_gpu(cuwhy, "512M", ranks, script, f"dict({size})"))
    diagnose(cuwhy, on_each_gpu(cuwhy, "512M", ranks, script, "{}"), "optimizer-state")


def test_a_line_that_also_trains_turns_gradients_off_only_in_evaluation(cuwhy):
    job = """
        model = paddle.nn.Sequential(*(paddle.nn.Linear(64, 64) for _ in range(8)))
        losses = []
        for is_training in [True] * 3 + [False] * 100:
            model.train() if is_training else model.eval()
            with paddle.set_grad_enabled(%s):
                loss = model(paddle.ones([2048, 64])).mean()
            loss.backward() if is_training else losses.append(loss)
    """
    result = run_script(cuwhy, "paddle", job % "True", "128M")
    assert "set_grad_enabled(model.training)" in text_of(
        diagnose(cuwhy, result, "graph-kept-in-eval")
    )
    assert_passes(run_script(cuwhy, "paddle", job % "model.training", "128M"))
