"""Models in Flax, Equinox and plain JAX, whose layers cuwhy does not see being called."""

import pytest
from cures import assert_passes, diagnose
from engines import run_script
from support import MiB, text_of, verdict_of


def run(cuwhy, job, gpu="1G"):
    return run_script(cuwhy, "jax", job, gpu, XLA_FLAGS="--xla_gpu_autotune_level=0")


LAYERS = {
    "plain": """
        weights = [jnp.zeros(shape) for shape in SHAPES]
        def model(x):
            for weight in weights:
                x = jax.nn.relu(x @ weight)
            return x
    """,
    "flax": """
        from flax import nnx
        model = nnx.Sequential(*[nnx.Linear(*shape, rngs=nnx.Rngs(0)) for shape in SHAPES])
    """,
}


def apply_layers(cuwhy, library, widths, batches):
    job = f"""
        SHAPES = {list(zip(widths, widths[1:]))}
        {LAYERS[library]}
        for rows in {batches}:
            model(jnp.zeros((rows, 8))).block_until_ready()
    """
    return run(cuwhy, job)


@pytest.mark.parametrize("library", LAYERS)
def test_a_wider_layer_is_no_input_that_grew(cuwhy, library):
    result = apply_layers(cuwhy, library, [8, 64, 256, 1024, 8192], [32768])
    diagnose(cuwhy, result, "giant-allocation")


def test_a_larger_batch_is_told_from_that(cuwhy):
    result = apply_layers(cuwhy, "plain", [8, 64, 4096], [1024, 4096, 65536])
    assert "from 4096 to 65536 in dimension 0" in text_of(diagnose(cuwhy, result, "input-grew"))


def test_temporaries_that_grow_with_the_batch_are_its_growth(cuwhy):
    job = """
        weight = jnp.zeros((16, 8192))
        model = jax.jit(lambda x: jnp.cumsum(jnp.tanh(x @ weight), axis=1).max(axis=0))
        for rows in (1024, 1024, 1024, 24576):
            model(jnp.zeros((rows, 16))).block_until_ready()
    """
    advice = text_of(diagnose(cuwhy, run(cuwhy, job), "input-grew"))
    assert "Keep dimension 0 at 1024 or less" in advice


def test_an_input_that_grew_is_seen_when_the_compilers_trials_are_refused(cuwhy):
    job = """
        weight = jnp.zeros((16, 8192))
        model = jax.jit(lambda x: jax.nn.relu(x @ weight))
        for rows in (16, 16, 16, 24576):
            model(jnp.zeros((rows, 16))).block_until_ready()
    """
    report = diagnose(cuwhy, run_script(cuwhy, "jax", job), "input-grew")
    assert report["failure"]["name"] == "autotuning"
    assert "Keep dimension 0 at 16 or less" in text_of(report)


def test_what_the_compilers_trials_hold_is_no_fragmentation(cuwhy):
    job = """
        weights = [jnp.zeros((16, 1024))] + [jnp.zeros((1024, 16)), jnp.zeros((16, 1024))] * 6
        def loss(weights, x):
            for weight in weights:
                x = jnp.tanh(x @ weight)
            return x.sum()
        jax.block_until_ready(jax.grad(loss)(weights, jnp.zeros((%d, 16))))
    """
    report = diagnose(cuwhy, run_script(cuwhy, "jax", job % 12288), "gpu-too-small")
    assert report["failure"]["name"] == "autotuning"
    assert "smaller arrays" in text_of(report)
    assert_passes(run_script(cuwhy, "jax", job % 256))


def test_a_loop_that_keeps_random_matrices_may_be_making_weights(cuwhy):
    job = """
        keys = jax.random.split(jax.random.key(0), 11)
        jax.block_until_ready([0.01 * jax.random.normal(key, (4096, 4096), %r) for key in keys])
    """
    assert run(cuwhy, job % "float32").returncode == 1
    report = cuwhy.explain()
    assert verdict_of(report) == ("leak", "possible")
    assert "64.0 MiB is kept from every iteration" in text_of(report)
    assert "If these are weights" in report["verdict"]["fixes"][0]["text"]
    assert_passes(run(cuwhy, job % "bfloat16"))


MODELS = {
    "plain": """
        def init_params(keys):
            return [0.01 * jax.random.normal(key, (4096, 4096), DTYPE) for key in keys]
        jax.block_until_ready(init_params(jax.random.split(jax.random.key(0), 12)))
    """,
    "equinox": """
        import equinox
        jax.block_until_ready([
            equinox.nn.Linear(4096, 4096, use_bias=False, dtype=DTYPE, key=key)
            for key in jax.random.split(jax.random.key(0), 12)])
    """,
}


@pytest.mark.parametrize("library", MODELS)
def test_a_model_that_does_not_fit_is_neither_a_leak_nor_fragmentation(cuwhy, library):
    job = MODELS[library]
    report = diagnose(cuwhy, run(cuwhy, job.replace("DTYPE", "jnp.float32")), "gpu-too-small")
    assert report["holders"][0]["category"] == "parameter"
    assert "half precision" in text_of(report)
    assert_passes(run(cuwhy, job.replace("DTYPE", "jnp.bfloat16")))


def test_optaxs_state_is_the_optimizers(cuwhy):
    job = """
        import optax
        from flax import nnx
        layers = [nnx.Linear(4096, 4096, use_bias=False, rngs=nnx.Rngs(0)) for _ in range(4)]
        optimizer = nnx.Optimizer(nnx.Sequential(*layers), optax.adam(1e-3), wrt=nnx.Param)
        jax.block_until_ready(nnx.state(optimizer))
    """
    state, weights = diagnose(cuwhy, run(cuwhy, job), "gpu-too-small")["holders"][:2]
    assert state["category"] == "optimizer"
    assert (weights["category"], weights["bytes"]) == ("parameter", 256 * MiB)
