"""Arrays that only an earlier exception keeps, in each framework that has keepers."""

import pytest
from cures import assert_passes, diagnose
from engines import run_script

ARRAYS = {
    "paddle": "paddle.empty([rows, 1024])",
    "jax": "jnp.ones((rows, 1024)).block_until_ready()",
    "tensorflow": "tf.ones((rows, 1024))",
    "cupy": "cupy.empty((rows, 1024), 'f')",
    "numba": "cuda.device_array((rows, 1024), 'f')",
    "taichi": "ti.ndarray(ti.f32, (rows, 1024))",
}
ATTEMPT = """
    def make(rows):
        return %s
    def attempt(then):
        first = make(120_000)
        then()
"""


def run(cuwhy, framework, job):
    return run_script(cuwhy, framework, ATTEMPT % ARRAYS[framework] + job)


@pytest.mark.parametrize("framework", ARRAYS)
def test_an_exception_that_is_stored(cuwhy, framework):
    job = """
    try:
        attempt(lambda: 1 / 0)
    except ZeroDivisionError as error:
        problem = %s
    make(125_000)
    """
    report = diagnose(cuwhy, run(cuwhy, framework, job % "error"), "held-by-exception")
    assert report["holders"][0]["kept_by"] == "problem"
    assert_passes(run(cuwhy, framework, job % "str(error)"))


@pytest.mark.parametrize("framework", ["jax", "tensorflow", "numba"])
def test_a_second_try_inside_the_handler(cuwhy, framework):
    job = """
    try:
        attempt(lambda: make(200_000))
    except Exception:
        make(125_000)
    """
    diagnose(cuwhy, run(cuwhy, framework, job), "held-by-exception")


@pytest.mark.parametrize("framework", ["jax", "tensorflow", "numba"])
def test_a_consoles_last_exception(cuwhy, framework):
    job = """
    import code
    code.InteractiveInterpreter(globals()).runsource("attempt(lambda: make(200_000))")
    make(125_000)
    """
    report = diagnose(cuwhy, run(cuwhy, framework, job), "held-by-exception")
    assert report["holders"][0]["kept_by"].startswith("sys.last_")


OWN_FAILURES = {
    "logged": """
    try:
        attempt(lambda: make(125_000))
    except Exception as error:
        problem = error
    print(problem)
    raise problem
    """,
    "on a thread": """
    from concurrent.futures import ThreadPoolExecutor
    future = ThreadPoolExecutor(1).submit(attempt, lambda: make(125_000))
    future.result()
    """,
}


@pytest.mark.parametrize("job", OWN_FAILURES)
@pytest.mark.parametrize("framework", ["jax", "tensorflow", "numba"])
def test_the_failures_own_exception_is_no_earlier_one(cuwhy, framework, job):
    diagnose(cuwhy, run(cuwhy, framework, OWN_FAILURES[job]), "gpu-too-small")
