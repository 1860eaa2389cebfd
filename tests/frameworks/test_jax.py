"""JAX's CUDA plugin, with no settings. Each refusal takes ten seconds, for which its pool waits."""

import json

import pytest
from cures import assert_passes, diagnose, environment_in, value_in
from engines import JAX, compare_counters, jax, run_script
from support import MiB, sources_in, text_of


def test_live_bytes_are_jaxs_bytes_in_use(cuwhy):
    own, recorded = compare_counters(cuwhy, jax(cuwhy, "1G", "none"))
    assert len(set(own)) >= 3
    # Its pool leaves a block whole where the rest would be small, and does not say so.
    assert all(0 <= theirs - ours <= 1024 for theirs, ours in zip(own, recorded))
    assert sum(theirs == ours for theirs, ours in zip(own, recorded)) >= 4


def test_an_array_in_a_block_that_is_not_split_has_its_own_size(cuwhy):
    job = """
        import time
        def make(mebibytes):
            return jnp.zeros(mebibytes << 18).block_until_ready()
        hole, after = make(100), make(10)
        del hole
        smaller = make(60)
        print("counter", time.time(), sum(each.nbytes for each in jax.live_arrays()))
        print("counter", time.time(), jax.devices()[0].memory_stats()["bytes_in_use"])
    """
    own, recorded = compare_counters(cuwhy, run_script(cuwhy, "jax", job))
    assert [size // MiB for size in (*own, recorded[0])] == [70, 110, 70]


def test_a_refusal_accounts_for_the_rest_of_such_blocks(cuwhy):
    job = """
        def make(mebibytes):
            return jnp.zeros(mebibytes << 18).block_until_ready()
        holes, walls = zip(*[(make(120), make(8)) for _ in range(4)])
        del holes
        kept = [make(64) for _ in range(4)]
        print(jax.devices()[0].memory_stats()["bytes_in_use"])
        make(300)
    """
    result = run_script(cuwhy, "jax", job)
    report = diagnose(cuwhy, result, "fragmentation")
    rest = round((int(result.stdout) - report["memory"]["tensors"]) / MiB)
    assert rest > 200
    assert f"JAX counts {rest} MiB of the idle memory as in use" in text_of(report)
    assert_passes(run_script(cuwhy, "jax", job, **environment_in(report)))


def test_a_leak_has_its_keeper(cuwhy):
    report = diagnose(cuwhy, jax(cuwhy, "256M", "leak", 512), "leak")
    kept = report["holders"][0]
    assert (kept["shape"], kept["kept_by"]) == ([512, 4096], "history")
    assert sources_in(kept["stack"]) == ["weights, outputs = train_step(weights, inputs)"]
    assert "jax.device_get" in text_of(report)
    assert_passes(jax(cuwhy, "256M", "leak-cured", 512))


def test_the_temporaries_of_a_jitted_function_are_named(cuwhy):
    report = diagnose(cuwhy, jax(cuwhy, "1G", "none", 12000), "gpu-too-small")
    assert report["failure"]["name"] == "temporaries of jit_train_step"
    assert sources_in(report["failure"]["stack"]) == [
        "weights, outputs = train_step(weights, inputs)"
    ]
    assert report["memory"]["tensors"] + report["memory"]["cached"] == 768 * MiB
    assert_passes(jax(cuwhy, "1G", "none", int(12000 * value_in(report, "batch_fraction"))))


def test_its_own_limit_is_raised_by_the_variable_that_is_set(cuwhy):
    limit = {"XLA_CLIENT_MEM_FRACTION": "0.25"}
    report = diagnose(cuwhy, jax(cuwhy, "4G", "none", 16000, env=limit), "framework-limit")
    assert environment_in(report) == {"XLA_CLIENT_MEM_FRACTION": "0.95"}
    assert_passes(jax(cuwhy, "4G", "none", 16000, env=environment_in(report)))


def test_fit_sizes_it_by_what_it_uses(cuwhy):
    answer = json.loads(cuwhy("fit", "--json", "--", *JAX, "none", 16000).stdout)
    assert 1000 * MiB < answer["peak_tensors"] < answer["range"]["low"] < 1500 * MiB
    assert "XLA_PYTHON_CLIENT_MEM_FRACTION=0.95" in answer["caveats"][0]
    # On so small a GPU, 95% would leave too little for the context.
    share = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.8"}
    assert_passes(jax(cuwhy, f"{answer['needs'] // MiB}M", "none", 16000, env=share))


def test_outputs_keep_their_shapes_when_the_log_has_no_room_for_more(cuwhy):
    job = """
        import jax, numpy
        for size in range(1, 6000):
            jax.device_put(numpy.empty(size, "f"))
        double = jax.jit(lambda x: x * 2)
        grid = jax.device_put(numpy.empty((300, 7), "f"))
        for _ in range(20000):
            last = double(grid)
    """
    cuwhy.simulate("1G", "--max-log=1M", JAX[0], cuwhy.script(job, prelude="")[1])
    assert cuwhy.log("--call=tensorAlloc")[-1]["args"]["shape"] == [300, 7]


def test_temporaries_shrink_when_they_are_recomputed(cuwhy):
    job = """
        def layer(x, scale):
            return jnp.tanh(jnp.cumsum(jnp.sin(jnp.cumsum(x * scale, axis=0)), axis=1)), None
        step = jax.jit(jax.grad(lambda scales, x: jax.lax.scan(%s, x, scales)[0].var()))
        step(jnp.ones((12, 4096)), jnp.ones((2048, 4096))).block_until_ready()
    """
    report = diagnose(cuwhy, run_script(cuwhy, "jax", job % "layer"), "gpu-too-small")
    assert "jax.checkpoint" in text_of(report)
    assert_passes(run_script(cuwhy, "jax", job % "jax.checkpoint(layer)"))


def test_a_state_that_is_made_in_a_loop_is_no_leak_and_can_be_donated(cuwhy):
    job = """
        step = jax.jit(lambda state: [each * 2 for each in state], donate_argnums=%s)
        state = [jnp.ones((4096, 4096)) for _ in range(8)]
        jax.block_until_ready(step(state))
    """
    report = diagnose(cuwhy, run_script(cuwhy, "jax", job % "()"), "gpu-too-small")
    assert "donate_argnums" in text_of(report)
    assert_passes(run_script(cuwhy, "jax", job % "0"))


KEPT_RESULTS = """
    step = jax.jit(lambda u, v: (u * 0.99 + v, v * 0.5))
    start = state = jnp.zeros((2048, 1024)), jnp.ones((2048, 1024))
    history = []
    for _ in range(48):
        state = step(*%s)
        history.append(%s)
    jax.block_until_ready(history)
"""


@pytest.mark.parametrize("operands", ["state", "start"])
def test_a_loop_that_frees_nothing_and_has_no_temporaries_leaks(cuwhy, operands):
    report = diagnose(cuwhy, run_script(cuwhy, "jax", KEPT_RESULTS % (operands, "state")), "leak")
    assert "16.0 MiB is kept from every iteration" in text_of(report)
    assert "jax.device_get" in text_of(report)
    assert report["holders"][0]["kept_by"].startswith("history")
    assert_passes(run_script(cuwhy, "jax", KEPT_RESULTS % (operands, "jax.device_get(state)")))


def test_two_operations_on_a_line_are_one_iteration(cuwhy):
    job = """
        x, history = jnp.ones((4096, 1024)), []
        for _ in range(20):
            history.append(jnp.tanh(x * 2))
    """
    assert run_script(cuwhy, "jax", job).returncode == 0
    assert "gains 16.0 MiB each iteration" in " ".join(cuwhy("explain").stdout.split())


def test_a_function_that_converts_each_weight_is_no_loop(cuwhy):
    job = """
        import numpy
        weights = [jax.device_put(numpy.zeros((2048, 2048), "f2")) for _ in range(32)]
        widen = jax.jit(lambda scale, weight: weight * scale)
        scale = jnp.float32(2)
        jax.block_until_ready([widen(scale, weight) for weight in weights])
    """
    diagnose(cuwhy, run_script(cuwhy, "jax", job, "1020M"), "gpu-too-small")


def test_what_an_eager_gradient_keeps_is_no_leak(cuwhy):
    job = """
        def loss(weight, x, layers):
            for _ in range(layers):
                x = jnp.tanh(x * weight + jnp.sin(x))
            return x.sum()
        arrays = jnp.zeros(1024), jnp.zeros((4096, 1024))
        for layers in (3, 60):
            jax.grad(loss)(*arrays, layers).block_until_ready()
    """
    diagnose(cuwhy, run_script(cuwhy, "jax", job), "gpu-too-small")
