"""Python stacks and endings, with no framework at all."""

import pytest
from support import BUILT_JOBS, CACHE, sources_in

VERSIONS = [f"3.{minor}" for minor in range(8, 15)]


def run(cuwhy, version, code, name="job.py"):
    return cuwhy.simulate("1G", CACHE / f"python-{version}/bin/python", cuwhy.script(code, name)[1])


def lines_in(stack, name):
    return [(f["function"], f["line"]) for f in stack if (f["file"] or "").endswith(name)]


@pytest.mark.parametrize("version", VERSIONS)
def test_stacks_and_the_last_exception(cuwhy, version):
    code = """
        cuda = start()
        def 分配(size):
            yield cuda.status('cuMemAlloc_v2', packed(''), size)
        def outer():
            for size in (MiB, 2000 * MiB):
                if list(map(next, [分配(size)])) != [0]:
                    raise MemoryError('no room for --token abc')
        outer()
    """
    assert "job.py:5 in 分配" in run(cuwhy, version, code, "é 训/job.py").stderr
    report = cuwhy.explain()
    stack = report["failure"]["stack"]
    assert lines_in(stack, "é 训/job.py") == [("分配", 5), ("outer", 8), ("<module>", 10)]
    assert "libffi" in stack[0]["object"]
    assert report["failure"]["message"] == "MemoryError: no room for --token ***"
    assert report["coverage"]["python"] is True


@pytest.mark.parametrize("version", VERSIONS)
def test_code_that_is_freed_and_made_again_keeps_its_own_lines(cuwhy, version):
    code = r"""
        cuda = start()
        for line in range(1, 40):
            cell = '\n' * (line - 1) + f"cuda.get('cuMemAlloc_v2', {line})"
            exec(compile(cell, '<cell>', 'exec'))
    """
    run(cuwhy, version, code)
    calls = cuwhy.log("--call", "cuMemAlloc")
    assert [lines_in(call["stack"], "<cell>")[0][1] for call in calls] == list(range(1, 40))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_function_at_the_address_of_a_freed_one_keeps_its_own_lines(cuwhy, version):
    code = r"""
        cuda, addresses = start(), []
        module = compile("def make(): cuda.get('cuMemAlloc_v2', 8)", '<made>', 'exec')
        model = next(each for each in module.co_consts if isinstance(each, type(module)))
        for line in range(2, 40):
            made = model.replace(co_firstlineno=line)
            addresses.append(id(made))
            type(start)(made, globals())()
            del made
        print(len(set(addresses)))
    """
    assert int(run(cuwhy, version, code).stdout) < 10
    calls = cuwhy.log("--call", "cuMemAlloc")
    assert [lines_in(call["stack"], "<made>")[0][1] for call in calls] == list(range(2, 40))


@pytest.mark.parametrize(
    ("method", "at_import"), [("fork", "pass"), ("spawn", "pass"), ("spawn", "start()")]
)
@pytest.mark.parametrize("version", ["3.8", "3.11", "3.12", "3.14"])
def test_a_workers_exception_is_recorded(cuwhy, version, method, at_import):
    code = f"""
        import multiprocessing
        {at_import}
        def work():
            start()
            raise KeyError('label')
        if __name__ == '__main__':
            worker = multiprocessing.get_context('{method}').Process(target=work)
            worker.start(); worker.join()
            sys.exit(worker.exitcode)
    """
    assert "the job raised KeyError: label (not-cuda" in run(cuwhy, version, code).stderr
    (exception,) = (p["exception"] for p in cuwhy.explain()["processes"] if p["exception"])
    assert sources_in(exception["stack"])[0] == "raise KeyError('label')"


def test_an_interpreter_that_is_laid_out_otherwise_turns_the_layer_off(cuwhy):
    # The real interpreter claims another version, so the offsets for that one do not fit.
    code = """
        ctypes.pythonapi.Py_GetVersion.restype = ctypes.c_void_p
        ctypes.memmove(ctypes.pythonapi.Py_GetVersion(), b'3.13.0 ', 7)
        start().get('cuMemAlloc_v2', 2000 * MiB)
    """
    result = run(cuwhy, "3.12", code)
    assert result.returncode == 1
    assert result.stderr.count("cuwhy: not recording Python stacks") == 1
    report = cuwhy.explain()
    assert (report["verdict"]["cause"], report["coverage"]["python"]) == ("giant-allocation", False)
    assert "No Python stacks were recorded" in report["gaps"][0]


@pytest.mark.parametrize("version", ["3.8", "3.12", "3.14"])
def test_daemon_threads_may_call_cuda_while_the_interpreter_ends(cuwhy, version):
    code = """
        def churn():
            cuda = start()
            while True:
                cuda.call('cuMemFree_v2', cuda.get('cuMemAlloc_v2', 8))
        for _ in range(4):
            threading.Thread(target=churn, daemon=True).start()
        time.sleep(0.1)
    """
    assert run(cuwhy, version, code).returncode == 0


def test_a_python_that_is_loaded_after_the_first_cuda_call_has_stacks(cuwhy):
    home = CACHE / "python-3.11"
    code = "from gpu import *\nLibrary('libcuda.so.1').get('cuMemAlloc_v2', 2)"
    job = BUILT_JOBS / "late_python", home / "lib/libpython3.11.so", code
    assert cuwhy.simulate("1G", *job, env={"PYTHONHOME": str(home)}).returncode == 0
    before, after = cuwhy.log("--call", "cuMemAlloc")
    assert lines_in(before["stack"], "<string>") == []
    assert lines_in(after["stack"], "<string>") == [("<module>", 2)]


@pytest.mark.parametrize("between", ["keep", "unload"])
@pytest.mark.parametrize("version", ["3.8", "3.11", "3.14"])
def test_a_python_that_is_ended_and_started_again_has_stacks(cuwhy, version, between):
    home = CACHE / f"python-{version}"
    code = """if True:
        for line in range(1, 4):
            exec(compile('\\n' * (line - 1) + 'allocate(8)', '<cell>', 'exec'))
        allocate(1 << 40)
        for _ in range(100): pass
    """
    job = BUILT_JOBS / "restarted_python", home / f"lib/libpython{version}.so", between, code
    result = cuwhy.simulate("1G", *job, env={"PYTHONHOME": str(home)})
    assert (result.returncode, "not recording" in result.stderr) == (0, False), result.stderr
    calls = cuwhy.log("--call", "cuMemAlloc")
    lines = [[line for _, line in lines_in(call["stack"], "<cell>")] for call in calls]
    assert lines == [[1], [2], [3], []] * 3


POOL = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    def work():
        return torch.empty(1 << 30, device="cuda").numel()
    if __name__ == "__main__":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            result = pool.submit(work)
        %s
"""


@pytest.mark.parametrize(
    ("ending", "cause", "requested"),
    [
        ("result.result()", "giant-allocation", 4 << 30),
        ("raise RuntimeError('Engine core initialization failed.')", "giant-allocation", 4 << 30),
        ("torch.empty(1 << 29, device='cuda')", "giant-allocation", 2 << 30),
        ("raise KeyError('batch')", "not-cuda", None),
    ],
    ids=["repeated", "hidden", "its own refusal", "another error"],
)
def test_a_pools_worker_sends_its_refusal_to_its_caller(cuwhy, ending, cause, requested):
    cuwhy.torch_job(POOL % ending)
    report = cuwhy.explain()
    assert report["verdict"]["cause"] == cause
    assert (report["failure"] or {}).get("requested") == requested


def test_a_server_whose_worker_only_logged_its_error_is_not_cleared(cuwhy):
    cuwhy.job("raise RuntimeError('Engine core initialization failed. See root cause above.')")
    verdict = cuwhy.explain()["verdict"]
    assert verdict["cause"] == "unknown"
    assert "whole log" in verdict["fixes"][0]["text"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_constructors_arguments_give_its_block_a_shape_only_if_they_are_plain(cuwhy, version):
    """Taichi has no wheel for most of these versions, so this class stands in for its ndarray."""
    code = """
        import ctypes
        cuda = start()
        allocate = ctypes.PyDLL("libcuda.so.1").cuMemAlloc_v2
        place, size = ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(4 * MiB)
        class Plain:
            def __init__(self, dtype, shape):
                allocate(place, size)
        class Short:
            def __init__(self, dtype):
                shape = 512, 2048
                allocate(place, size)
        class Odd:
            def __init__(self, dtype, shape):
                del dtype
                allocate(place, size) or (lambda: shape)
        for shape in (1024, 1024), [256, 4096], (7, 7), (1 << 80,), (-1024, -1024), "ab", None:
            Plain(float, shape)
        Short(float), Odd(float, (128, 8192))
    """
    assert run(cuwhy, version, code, "taichi/lang/_ndarray.py").returncode == 0
    shapes = sorted(each["shape"] for each in cuwhy.explain()["holders"] if each["shape"])
    assert shapes == [[256, 4096], [1024, 1024]]
