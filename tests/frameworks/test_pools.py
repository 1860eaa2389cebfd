"""What goes wrong with each framework's pool. Each test applies the advice."""

import pytest
from cures import assert_passes, diagnose, environment_in
from engines import run_script
from support import text_of

ANOTHER_LIBRARY = """
import ctypes
driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
driver.cuCtxSetCurrent(handle)
assert driver.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(500 << 20)) == 0
"""
# How to make an array of that many MiB.
ARRAYS = {
    "jax": "jnp.ones({} << 18).block_until_ready()",
    "tensorflow": "tf.zeros({} << 18)",
    "paddle": "paddle.empty([{} << 18])",
    "paddle-gpu": "paddle.empty([{} << 18])",
    "cupy": "cupy.empty({} << 20, 'u1')",
}
EMPTY_POOL = {
    "paddle": "paddle.device.empty_cache()",
    "paddle-gpu": "paddle.device.cuda.empty_cache()",
    "cupy": "cupy.get_default_memory_pool().free_all_blocks()",
}
GROWING = ["paddle", pytest.param("paddle-gpu", marks=pytest.mark.exhaustive), "cupy"]
PADDLES_OLDER_POOL = {"FLAGS_allocator_strategy": "naive_best_fit"}


@pytest.mark.parametrize(
    ("framework", "variables"),
    [
        ("jax", {}),
        ("tensorflow", {}),
        ("paddle", PADDLES_OLDER_POOL),
        ("paddle", {**PADDLES_OLDER_POOL, "FLAGS_fraction_of_gpu_memory_to_use": "0.7"}),
        pytest.param("paddle-gpu", PADDLES_OLDER_POOL, marks=pytest.mark.exhaustive),
    ],
)
def test_a_block_taken_up_front_starves_another_library(cuwhy, framework, variables):
    job = f"kept = {ARRAYS[framework].format(4)}\n{ANOTHER_LIBRARY}"
    result = run_script(cuwhy, framework, job, **variables)
    report = diagnose(cuwhy, result, "preallocation")
    assert "  allocated outside" not in result.stderr
    assert_passes(run_script(cuwhy, framework, job, **{**variables, **environment_in(report)}))


@pytest.mark.parametrize("framework", ["jax", "tensorflow"])
def test_an_arena_with_gaps_is_replaced(cuwhy, framework):
    job = f"""
        tiles = [{ARRAYS[framework].format(32)} for _ in range(21)]
        del tiles[::2]
        whole = {ARRAYS[framework].format(256)}
    """
    report = diagnose(cuwhy, run_script(cuwhy, framework, job), "fragmentation")
    assert_passes(run_script(cuwhy, framework, job, **environment_in(report)))


@pytest.mark.parametrize("framework", GROWING)
def test_a_small_array_pins_a_large_segment(cuwhy, framework):
    scratch = ARRAYS[framework].format(600)
    table = f"table = {ARRAYS[framework].format(4)}"
    whole = ARRAYS[framework].format(700)

    def run(*lines):
        return run_script(cuwhy, framework, "\n".join(lines))

    report = diagnose(cuwhy, run(scratch, table, whole), "fragmentation")
    assert EMPTY_POOL[framework] in text_of(report)
    assert_passes(run(scratch, EMPTY_POOL[framework], table, whole))
    assert_passes(run(table, scratch, whole))


@pytest.mark.parametrize("framework", GROWING)
def test_an_idle_pool_starves_another_library(cuwhy, framework):
    job = f"{ARRAYS[framework].format(800)}\n%s\n{ANOTHER_LIBRARY}"
    report = diagnose(cuwhy, run_script(cuwhy, framework, job % ""), "cache-starves-library")
    assert EMPTY_POOL[framework] in text_of(report)
    assert_passes(run_script(cuwhy, framework, job % EMPTY_POOL[framework]))


@pytest.mark.parametrize("framework", ["jax", "cupy"])
def test_arrays_that_do_not_fit_together_are_made_smaller(cuwhy, framework):
    def run(size):
        array = ARRAYS[framework].format(size)
        return run_script(cuwhy, framework, f"a = {array}\nb = {array}\nc = {array}")

    assert "smaller arrays" in text_of(diagnose(cuwhy, run(340), "gpu-too-small"))
    assert_passes(run(170))


@pytest.mark.parametrize("framework", ["jax", "tensorflow", "paddle", "cupy"])
def test_the_advised_cap_passes(cuwhy, framework):
    job = f"a = {ARRAYS[framework].format(4)}\nb = {ARRAYS[framework].format(900)}"
    report = diagnose(cuwhy, run_script(cuwhy, framework, job, "8G", CUWHY_CAP="1G"), "cap-reached")
    assert_passes(run_script(cuwhy, framework, job, "8G", **environment_in(report)))


def test_under_a_cap_jaxs_share_is_raised_if_that_is_enough(cuwhy):
    job = f"a = {ARRAYS['jax'].format(6400)}"
    report = diagnose(
        cuwhy, run_script(cuwhy, "jax", job, "80G", CUWHY_CAP="8G"), "framework-limit"
    )
    assert_passes(run_script(cuwhy, "jax", job, "80G", CUWHY_CAP="8G", **environment_in(report)))


def test_a_cap_that_is_advised_for_an_arena_with_gaps_passes(cuwhy):
    job = f"""
        tiles = [{ARRAYS["jax"].format(32)} for _ in range(21)]
        del tiles[::2]
        whole = {ARRAYS["jax"].format(256)}
    """
    report = diagnose(cuwhy, run_script(cuwhy, "jax", job, "4G", CUWHY_CAP="1G"), "fragmentation")
    (raised,) = (
        fix["env"] for fix in report["verdict"]["fixes"] if "CUWHY_CAP" in fix.get("env", {})
    )
    assert_passes(run_script(cuwhy, "jax", job, "4G", **raised))
