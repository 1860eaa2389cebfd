"""The ways in which other interposers have broken jobs."""

import re
import subprocess

import pytest
from support import BARE_DRIVER, BUILT_JOBS, ROOT, SHIM, GiB, MiB, verdict_of


def test_the_shim_needs_only_libc_and_exports_only_hooks():
    dynamic = subprocess.check_output(["readelf", "-dW", SHIM], text=True)
    assert {name.split(".so")[0] for name in re.findall(r"NEEDED.*\[(.*)\]", dynamic)} <= {
        *("libc", "libdl", "libpthread", "ld-linux-x86-64", "libgcc_s")
    }
    symbols = subprocess.check_output(["nm", "-D", SHIM], text=True)
    assert "GLIBC_PRIVATE" not in symbols
    exported = {
        name
        for name in re.findall(r" [TWVDBu] (\w+)", symbols)
        if not name.startswith(("cu", "__cuda", "nv"))
    }
    frameworks = {
        ("_ZN2at", "_ZN3c10", "_ZN5torch"): 12,
        ("_ZN3egr", "_ZN3phi", "_ZN6paddle", "_ZNK6paddle"): 9,
        ("_ZN3tsl", "_ZN10tensorflow", "_mlir_ciface_tf"): 8,
        ("_Z17TFE_Py_TapeSet", "_Z20TFE_Py_TapeSet"): 3,
        ("ggml_backend",): 5,
    }
    for starts, count in frameworks.items():
        hooks = {name for name in exported if name.startswith(starts)}
        assert len(hooks) == count, hooks
        exported -= hooks
    assert exported == {
        *("dlsym", "dlclose", "_exit", "_Exit", "posix_spawn", "posix_spawnp", "system", "popen"),
        *("execl", "execle", "execlp", "execv", "execve", "execvp", "execvpe"),
    }


def test_the_shim_does_not_know_of_the_simulator():
    assert not re.search(rb"(?i)simulat|CUWHY_SIM", SHIM.read_bytes())
    for source in (ROOT / "simulator").rglob("*.*"):
        assert not re.search(r'#include "(cuda|record|intercept|format)/', source.read_text())


def test_errno_dlerror_probes_and_exceptions_are_as_without_cuwhy(cuwhy):
    plain = cuwhy.bare(BUILT_JOBS / "loader", env=BARE_DRIVER)
    assert "status 2 errno 33" in plain.stdout
    assert "caught from the driver" in plain.stdout
    assert cuwhy.run(BUILT_JOBS / "loader", env=BARE_DRIVER).stdout == plain.stdout
    # The driver was unloaded and loaded again before each of these.
    assert len(cuwhy.log("--call", "cuMemAlloc")) == 30


def test_a_driver_with_few_functions_is_recorded_and_explained(cuwhy):
    job = cuwhy.script("""
        cuda = Library('libcuda.so.1')
        cuda.call('cuInit', 0)
        assert cuda.status('cuMemFree_v2', 16) == 4242
        cuda.get('cuMemAllocAsync', 200 * MiB, 0)
        while True:
            cuda.get('cuMemAlloc_v2', 400 * MiB)
    """)
    cuwhy.run(*job, env=BARE_DRIVER)
    report = cuwhy.explain()
    assert verdict_of(report) == ("gpu-too-small", "likely")
    assert report["simulated"] is False
    assert (report["memory"]["total"], report["memory"]["direct"]) == (GiB, 1000 * MiB)
    assert cuwhy.log("--call", "cuMemFree")[0]["status"] == "CUresult(4242)"


def test_a_hook_is_handed_out_only_for_the_signature_that_it_has(cuwhy):
    job = cuwhy.script("""
        cuda = Library('libcuda.so.1')
        def allocator(version):
            function = ctypes.c_void_p()
            cuda.call('cuGetProcAddress', b'cuMemAlloc', ctypes.byref(function), version, 0)
            return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint64, ctypes.c_uint64)(function.value)
        result = ctypes.c_uint64()
        for version in (2000, 3020, 5000, 12000):
            allocator(version)(ctypes.addressof(result), version)
        allocator(14000)(0, ctypes.addressof(result))
        assert result.value == 99
    """)
    assert cuwhy.run(*job, env=BARE_DRIVER).returncode == 0
    assert [call["args"]["bytesize"] for call in cuwhy.log()] == [3020, 12000]


def test_the_users_own_preload_keeps_working(cuwhy):
    preload = {"LD_PRELOAD": str(BUILT_JOBS / "libinterposer.so")}
    result = cuwhy.simulate("1G", BUILT_JOBS / "stress", "churn", 1, 2, env=preload)
    assert (result.returncode, result.stdout) == (0, "interposer saw 512\n" * 2)
    assert len(cuwhy.log("--call", "cuMemAlloc")) == 2
    assert cuwhy.run(*cuwhy.script("os.getpgid(0)"), env=preload).returncode == 0


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_each_caller_reaches_its_own_cublas(cuwhy, mode):
    result = cuwhy.job(f"""
        for major in (11, 12, 13):
            plugin = ctypes.CDLL(f'{BUILT_JOBS}/libplugin{{major}}.so', ctypes.{mode})
            assert plugin.multiply(major) == 0
    """)
    assert result.returncode == 0, result.stderr
    assert [call["args"]["m"] for call in cuwhy.log("--call", "cublasSgemm")] == [11, 12, 13]
    libraries = cuwhy.explain()["libraries"]
    assert [x["version"][:2] for x in libraries if x["name"] == "cublas"] == ["11", "12", "13"]


@pytest.mark.parametrize("job", ["stress", "stress_per_thread", "stress_sanitized"])
def test_linked_calls_from_many_threads_are_all_recorded(cuwhy, job):
    result = cuwhy.simulate("1G", BUILT_JOBS / job, "churn", 8, 500)
    assert result.returncode == 0, result.stderr
    allocations = cuwhy.log("--call", "cuMemAlloc")
    assert (len(allocations), len({call["thread"] for call in allocations})) == (4000, 8)
    assert [call["call"] for call in cuwhy.log("--last", 2)] == [
        "cuMemAllocAsync",
        "cuMemFreeAsync",
    ]
    # Addresses are reused between threads, and yet every one of those blocks is known to be gone.
    assert cuwhy.explain()["processes"][0]["peak"] == 32 * MiB


def test_a_forked_child_starts_a_record_of_its_own(cuwhy):
    assert cuwhy.simulate("1G", BUILT_JOBS / "stress", "fork").returncode == 0
    failures = cuwhy.log("--failed")
    assert len({call["pid"] for call in failures}) == len(failures) == 20
    assert all(call["thread"] == call["pid"] for call in failures)


@pytest.mark.parametrize("job", ["device_asker", "device_asker_sealed"])
def test_a_call_that_has_often_succeeded_is_recorded_when_it_fails(cuwhy, job):
    assert cuwhy.simulate("1G", BUILT_JOBS / job).returncode == 1
    failures = cuwhy.log("--failed")
    assert [failure["call"] for failure in failures] == ["cudaGetDevice"] * 2
    assert failures[0]["pid"] != failures[1]["pid"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_are_followed(cuwhy, method):
    cuwhy.job(f"""
        import multiprocessing
        def work(size):
            start().get('cuMemAlloc_v2', size)
        if __name__ == '__main__':
            for size in (2 * MiB, 4 * MiB):
                worker = multiprocessing.get_context('{method}').Process(target=work, args=(size,))
                worker.start(); worker.join()
    """)
    workers = [p for p in cuwhy.explain()["processes"] if p["peak"]]
    assert [(p["peak"], p["exit_code"]) for p in workers] == [(2 * MiB, 0), (4 * MiB, 0)]


def test_exec_is_followed(cuwhy):
    cuwhy.job(f"""
        start().get('cuMemAlloc_v2', 600 * MiB)
        os.execv('{BUILT_JOBS}/trainer13', ['trainer', '30000'])
    """)
    report = cuwhy.explain()
    assert verdict_of(report) == ("gpu-too-small", "likely")
    assert report["memory"]["sibling_processes"] == 0
    assert len({process["pid"] for process in report["processes"]}) == 1


def test_a_job_that_closes_descriptors_and_moves_is_still_recorded(cuwhy):
    cuwhy.job(
        """
        os.environ.clear(); os.chdir('/')
        cuda = Library('libcuda.so.1')
        for _ in range(3000):
            os.closerange(3, 64)
            cuda.status('cuInit', 1)
        """,
        "--max-log=4M",
    )
    assert len(cuwhy.log()) == 3000


def test_a_process_that_never_touches_cuda_leaves_no_trace(cuwhy):
    command = ["sh", "-c", "ls /proc/self/fd; grep -E 'Sig(Blk|Ign|Cgt)|Threads' /proc/self/status"]
    preloaded = cuwhy.bare(*command, env={"LD_PRELOAD": str(SHIM)})
    assert (preloaded.stdout, preloaded.stderr) == (cuwhy.bare(*command).stdout, "")
    assert list(cuwhy.folder.iterdir()) == []


def test_recording_adds_no_descriptor_thread_or_signal_handler(cuwhy):
    job = cuwhy.script("""
        Library('libcuda.so.1').get('cuMemAlloc_v2', 1)
        print(os.listdir('/proc/self/fd'), os.umask(0))
        print([x for x in open('/proc/self/status') if x.startswith(('Threads', 'SigC', 'SigB'))])
    """)
    assert cuwhy.run(*job, env=BARE_DRIVER).stdout == cuwhy.bare(*job, env=BARE_DRIVER).stdout
    assert len(cuwhy.log()) == 1


def test_without_the_launcher_a_jobs_processes_share_a_run(cuwhy):
    python, job = cuwhy.script("Library('libcuda.so.1').get('cuMemAlloc_v2', int(sys.argv[1]))")
    env = {**BARE_DRIVER, "LD_PRELOAD": str(SHIM), "CUWHY_OUT": "else/where"}
    cuwhy.bare("sh", "-c", f"{python} {job} 1; {python} {job} {2 * GiB}; true", env=env)
    assert len(list((cuwhy.folder / "else/where").iterdir())) == 1
    report = cuwhy.explain("else/where")
    assert [process["exit_code"] for process in report["processes"]] == [0, 1]
    assert report["failure"]["requested"] == 2 * GiB
    assert any(frame["function"] for frame in report["failure"]["stack"])
