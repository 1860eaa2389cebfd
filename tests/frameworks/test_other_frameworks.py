"""Numba, Taichi and CuPy. CuPy 13 and Paddle's GPU wheel link their runtime statically."""

import pytest
from cures import assert_passes, diagnose, environment_in
from engines import compare_counters, cupy, cupy_environment, run_script
from support import CACHE, INSTALLED, GiB, MiB, sources_in, text_of

PYTHON = CACHE / "frameworks/bin/python"


def test_numba_runs_out_of_memory_on_its_own_line(cuwhy):
    job = "kept = [cuda.device_array(40 << 20) for _ in range(%d)]"
    report = diagnose(cuwhy, run_script(cuwhy, "numba", job % 4), "gpu-too-small")
    assert report["failure"]["requested"] == 320 << 20
    assert any("device_array" in frame.get("source", "") for frame in report["failure"]["stack"])
    (kept,) = report["holders"]
    assert (kept["dtype"], kept["shape"], kept["count"]) == ("float64", [40 << 20], 2)
    assert kept["bytes"] == report["memory"]["direct"]
    assert report["failure"]["tensor"] == {"dtype": "float64", "shape": [40 << 20]}
    assert_passes(run_script(cuwhy, "numba", job % 2))


def test_numbas_other_kinds_of_array_do_not_hide_the_names(cuwhy):
    job = """
        others = cuda.managed_array(1000), cuda.mapped_array(9), cuda.device_array(0)
        grid = cuda.device_array((2048, 2048), "f4")
        view, alias = grid[10:], cuda.as_cuda_array(grid)
        cuda.device_array(1 << 28)
    """
    run_script(cuwhy, "numba", job)
    largest = cuwhy.explain()["holders"][0]
    assert (largest["shape"], largest["kept_by"]) == ([2048, 2048], "grid")


def test_numba_gets_no_advice_of_pytorchs(cuwhy):
    result = run_script(cuwhy, "numba", "cuda.device_array((30000, 30000))")
    report = diagnose(cuwhy, result, "giant-allocation")
    assert "torch" not in text_of(report)


def test_taichis_own_block_on_a_gpu_of_its_own(cuwhy):
    job = ["1G", PYTHON, cuwhy.env["PYTHONPATH"] + "/founding_taichi.py"]
    report = diagnose(cuwhy, cuwhy.simulate(*job), "preallocation")
    assert report["failure"]["requested"] == GiB
    assert_passes(cuwhy.simulate(*job, env=environment_in(report)))


@pytest.mark.parametrize(
    ("python", "job"),
    [
        (PYTHON, "import cupy; cupy.empty(4)"),
        pytest.param(
            CACHE / "paddle-gpu/bin/python",
            "import paddle; paddle.set_device('gpu'); paddle.empty([4])",
            marks=pytest.mark.exhaustive,
        ),
    ],
    ids=["cupy", "paddle"],
)
def test_a_static_runtimes_lookups_reach_the_hooks(cuwhy, python, job):
    report = diagnose(cuwhy, cuwhy.simulate("1G", python, "-c", job), "simulation-artefact")
    package = job.split()[1].rstrip(";")
    stack = cuwhy.log("--call=cuInit")[0]["stack"]
    assert any(f"site-packages/{package}" in frame.get("object", "") for frame in stack)
    assert "real GPU" in text_of(report)


def test_live_bytes_equal_cupys_on_every_thread(cuwhy):
    own, recorded = compare_counters(cuwhy, cupy(cuwhy, "1G", "none"))
    assert len(set(own)) >= 5
    assert recorded == own


def test_a_leak_in_cupy_has_shapes_python_lines_and_a_keeper(cuwhy):
    report = diagnose(cuwhy, cupy(cuwhy, "1G", "leak"), "leak")
    holders = {
        each["kept_by"]: (each["shape"], sources_in(each["stack"])[0]) for each in report["holders"]
    }
    assert holders["frames"] == ([2048, 2048], "frame = blurred * 2")
    assert holders["loaded"] == ([1024, 2048], 'return cupy.empty((1024, 2048), "float16")')
    assert sources_in(report["failure"]["stack"])[0] in (
        "blurred = grid + 1",
        "frame = blurred * 2",
    )
    assert report["failure"]["tensor"] == {"dtype": "float32", "shape": [2048, 2048]}
    assert "cupy.asnumpy" in text_of(report)
    assert_passes(cupy(cuwhy, "1G", "leak-cured"))


def test_cupys_own_limit_needs_no_failed_call(cuwhy):
    result = cupy(cuwhy, "1G", "none", CUPY_GPU_MEMORY_LIMIT=str(64 * MiB))
    report = diagnose(cuwhy, result, "framework-limit")
    assert report["failure"]["call"] == "tensorAlloc"
    assert_passes(cupy(cuwhy, "1G", "none", **environment_in(report)))


def test_the_newest_cupy_has_the_hooks_that_are_expected(cuwhy):
    result = cuwhy.simulate("1G", PYTHON, "-c", "import cupy")
    assert (result.returncode, "not recording" in result.stderr) == (0, False)


def test_a_cupy_with_other_hooks_is_left_alone(cuwhy):
    job = """
        import sys
        class Finder:
            def find_spec(self, name, *rest):
                if name == 'cupy.cuda.memory':
                    hooks = __import__('cupy.cuda.memory_hook', fromlist=['_'])
                    members = {'__slots__': (), '__init_subclass__': None}
                    self.hooks, self.real = hooks, hooks.MemoryHook
                    hooks.MemoryHook = type('Final', (self.real,), members)
                if name == 'cupy.cuda.memory_hooks':
                    self.hooks.MemoryHook = self.real
        sys.meta_path.insert(0, Finder())
        import cupy
    """
    result = cuwhy.simulate("1G", PYTHON, cuwhy.script(job, prelude="")[1])
    assert result.returncode == 0
    assert result.stderr.count("not recording arrays: this CuPy") == 1


def test_a_cupy_that_calls_the_runtime_otherwise_keeps_its_pools_shapes(cuwhy):
    job = """
        import os, sys
        class Finder:
            def find_spec(self, name, *rest):
                if name == 'cupy.cuda.memory':
                    from cupy_backends.cuda.api import runtime
                    runtime.__pyx_capi__['mallocFromPoolAsync'] = runtime.__pyx_capi__['getDevice']
        sys.meta_path.insert(0, Finder())
        sys.setdlopenflags(os.RTLD_LAZY)
        import cupy
        cupy.empty((300, 7))
    """
    script = cuwhy.script(job, prelude="")[1]
    python = CACHE / "cupy-12/bin/python"
    result = cuwhy.simulate("1G", python, script, env=cupy_environment(cuwhy.folder))
    assert_passes(result)
    assert result.stderr.count("not recording shapes outside the pool: this CuPy") == 1
    assert cuwhy.explain()["holders"][0]["shape"] == [300, 7]


@pytest.mark.parametrize(
    ("framework", "change", "array"),
    [
        ("numba", "del cuda.cudadrv.devicearray.DeviceNDArrayBase", "cuda.device_array(%d, 'f4')"),
        ("taichi", "del ti.lang.impl.pytaichi.global_vars", "ti.ndarray(ti.f32, %d)"),
    ],
)
def test_an_unknown_layout_is_told_once_and_leaves_the_drivers_view(
    cuwhy, framework, change, array
):
    job = f"""
        kept = {array % (128 << 20)}
        {change}
        __import__("cuwhy").snapshot("first")
        {array % (128 << 20)}
    """
    result = run_script(cuwhy, framework, job, **INSTALLED)
    assert result.stderr.count(f"not recording names from {framework}") == 1
    assert diagnose(cuwhy, result, "gpu-too-small")["holders"][0]["bytes"] == 512 * MiB


def test_each_of_taichis_fields_has_its_shape_and_line(cuwhy):
    job = """
        position = ti.Vector.field(3, ti.f32, shape=(1000, 1000))
        mass = ti.field(ti.f64, shape=(2000, 2000))
        strain = ti.Matrix.field(2, 3, ti.f32, shape=90000)
        position[0, 0] = [1, 2, 3]
        image = ti.ndarray(ti.u8, shape=(4096, 4096))
        pending = ti.field(ti.f32, shape=(8192, 8192))
        volumes = [ti.ndarray(ti.f32, shape=(%d, 8192)) for _ in range(4)]
    """
    report = diagnose(cuwhy, run_script(cuwhy, "taichi", job % 8192), "gpu-too-small")
    shaped = [each for each in report["holders"] if each["shape"]]
    assert {
        sources_in(each["stack"])[0].split()[0]: (each["dtype"], each["shape"]) for each in shaped
    } == {
        "position": ("float32", [1000, 1000, 3]),
        "strain": ("float32", [90000, 2, 3]),
        "mass": ("float64", [2000, 2000]),
        "image": ("uint8", [4096, 4096]),
        "volumes": ("float32", [8192, 8192]),
    }
    assert sum(each["bytes"] for each in report["holders"]) == report["memory"]["direct"]
    assert_passes(run_script(cuwhy, "taichi", job % 4096))


def test_each_block_of_a_drivers_pool_is_its_own_lines(cuwhy):
    job = """
        small = ti.ndarray(ti.f32, 5 << 20)
        large = ti.ndarray(ti.f32, 16 << 20)
        ti.ndarray(ti.f32, 1 << 29)
    """
    report = diagnose(cuwhy, run_script(cuwhy, "taichi", job), "giant-allocation")
    sizes = {
        frame["source"].split()[0]: holder["bytes"]
        for holder in report["holders"]
        for frame in holder["stack"]
        if frame.get("function") == "<module>" and not holder["name"]
    }
    assert (sizes["small"], sizes["large"]) == (20 << 20, 64 << 20)
    assert sum(holder["bytes"] for holder in report["holders"]) == report["memory"]["direct"]


def test_a_sparse_field_has_its_shape_and_only_its_pointers(cuwhy):
    job = """
        import taichi as ti
        ti.init(arch=ti.cuda, enable_fallback=False, offline_cache=False, device_memory_GB=0.25)
        dense = ti.field(ti.f64, shape=(2000, 2000))
        sparse = ti.field(ti.f32)
        ti.root.pointer(ti.ij, 512).dense(ti.ij, 8).place(sparse)
        dense[0, 0] = 1
        volumes = [ti.ndarray(ti.f32, shape=(8192, 8192)) for _ in range(4)]
    """
    cuwhy.simulate("1G", PYTHON, cuwhy.script(job, prelude="")[1])
    assert "float32[4096, 4096], sparse" in cuwhy("explain").stdout
    shaped = [each for each in cuwhy.explain()["holders"] if each["shape"]]
    holders = {sources_in(each["stack"])[0].split()[0]: each for each in shaped}
    assert (holders["dense"]["shape"], holders["sparse"]["shape"]) == ([2000, 2000], [4096, 4096])
    # A pointer and a lock for each cell.
    assert holders["sparse"]["bytes"] == pytest.approx(512 * 512 * 16, abs=4096)


def taichi(cuwhy, job):
    """The C library overwrites what is freed, so that a read of it crashes."""
    start = "def start(arch=ti.cuda): ti.init(arch, enable_fallback=False, offline_cache=False)"
    script = cuwhy.script(job, prelude=f"import taichi as ti\n{start}\nstart()\n")
    return cuwhy.simulate("1G", PYTHON, script[1], env={"MALLOC_PERTURB_": "165"})


def test_taichis_kernel_profiler_runs(cuwhy):
    job = """
        ti.init(ti.cuda, enable_fallback=False, offline_cache=False, kernel_profiler=True)
        ti.field(ti.f32, shape=64).fill(1)
        ti.profiler.print_kernel_profiler_info()
    """
    result = taichi(cuwhy, job)
    assert_passes(result)
    assert "fill_field" in result.stdout


def test_refused_fields_are_named_by_their_own_lines(cuwhy):
    job = """
        built = ti.field(ti.f32, shape=(1024, 1024))
        built[0, 0] = 1
        mass = ti.field(ti.f32, shape=(256, 256, 256))
        velocity = ti.Vector.field(3, ti.f32, shape=(%d, 512, 512))
        mass[0, 0, 0] = 1
    """
    result = taichi(cuwhy, job % 512)
    assert result.returncode == 1
    report = diagnose(cuwhy, result, "giant-allocation")
    lines = sources_in(report["failure"]["declarations"])
    assert [line.split()[0] for line in lines] == ["mass", "velocity"]
    assert [each["shape"] for each in report["holders"] if each["shape"]] == [[1024, 1024]]
    assert_passes(taichi(cuwhy, job % 256))


@pytest.mark.parametrize(
    ("array", "shape"),
    [
        ("ti.ndarray(ti.f32, (1024, 512, 768))", [1024, 512, 768]),
        ("ti.Matrix.ndarray(2, 3, ti.f32, (8192, 8192))", [8192, 8192, 2, 3]),
    ],
)
def test_a_refused_ndarray_has_its_shape(cuwhy, array, shape):
    result = taichi(cuwhy, f"pending = ti.field(ti.f32, shape=8)\n{array}")
    failure = diagnose(cuwhy, result, "giant-allocation")["failure"]
    assert (failure["tensor"], failure["declarations"]) == (
        {"dtype": "float32", "shape": shape},
        [],
    )


@pytest.mark.parametrize("first", ["ti.cpu", "ti.cuda"])
def test_what_an_earlier_init_left_behind_is_not_read(cuwhy, first):
    """Taichi has freed it. A destroyed tree is left behind too."""
    job = f"""
        start({first})
        old = [ti.ndarray(ti.i32, (1024, 4096)) for _ in range(4)]
        old += [ti.field(ti.i32, shape=(512, 2048)) for _ in range(50)]
        old[-1][0, 0] = 1
        start()
        for _ in range(2):
            builder, gone = ti.FieldsBuilder(), ti.field(ti.i32)
            builder.dense(ti.ij, (256, 4096)).place(gone)
            builder.finalize().destroy()
            old.append(gone)
        field = ti.field(ti.f32, shape=(1024, 1024))
        field[0, 0] = 1
        weights = ti.ndarray(ti.f32, (2048, 2048))
        labels = ti.ndarray(ti.u32, (2048, 2048))
        ti.ndarray(ti.f32, 1 << 29)
    """
    result = taichi(cuwhy, job)
    assert result.returncode == 1
    shaped = [each for each in cuwhy.explain()["holders"] if each["shape"]]
    assert {(each["kept_by"], each["dtype"], *each["shape"]) for each in shaped} == {
        (None, "float32", 1024, 1024),
        ("weights", "float32", 2048, 2048),
        ("labels", "uint32", 2048, 2048),
    }


LEAKS = {
    "cupy": """
        frames = []
        for _ in range(70):
            frame = cupy.empty((2048, 2048), "f4")
            frame.fill(1)
            frames.append(%s)
    """,
    "numba": """
        @cuda.jit
        def draw(frame):
            frame[0, 0] = 1
        frames = []
        for _ in range(70):
            frame = cuda.device_array((2048, 2048), "f4")
            draw[1024, 32](frame)
            frames.append(%s)
    """,
    "taichi": """
        @ti.kernel
        def draw(frame: ti.types.ndarray()):
            frame[0, 0] = 1
        frames = []
        for _ in range(70):
            frame = ti.ndarray(ti.f32, (2048, 2048))
            draw(frame)
            frames.append(%s)
    """,
}


@pytest.mark.parametrize(
    ("framework", "advice", "copy"),
    [
        ("cupy", "cupy.asnumpy", "cupy.asnumpy(frame)"),
        ("numba", ".copy_to_host()", "frame.copy_to_host()"),
        ("taichi", ".to_numpy()", "frame.to_numpy()"),
    ],
)
def test_a_loop_of_kernels_that_keeps_its_arrays_leaks(cuwhy, framework, advice, copy):
    report = diagnose(cuwhy, run_script(cuwhy, framework, LEAKS[framework] % "frame"), "leak")
    assert report["holders"][0]["kept_by"] == "frames"
    assert advice in text_of(report)
    assert_passes(run_script(cuwhy, framework, LEAKS[framework] % f"{copy}[0, 0]"))


def test_fields_that_a_loop_makes_are_a_leak_although_nothing_keeps_them(cuwhy):
    job = "for _ in range(20): ti.%s(ti.f32, (4096, 4096)).fill(1)"
    report = diagnose(cuwhy, run_script(cuwhy, "taichi", job % "field"), "leak")
    assert "use ti.ndarray" in text_of(report)
    assert_passes(run_script(cuwhy, "taichi", job % "ndarray"))
    assert "Make it once, outside the loop" in text_of(report)
    once = "grid = ti.field(ti.f32, (4096, 4096))\nfor _ in range(20): grid.fill(1)"
    assert_passes(run_script(cuwhy, "taichi", once))


def test_the_few_bytes_that_taichi_starts_with_are_no_grown_input(cuwhy):
    job = "frames = [ti.ndarray(ti.f32, (2048, 2048)) for _ in range(70)]"
    report = diagnose(cuwhy, run_script(cuwhy, "taichi", job), "gpu-too-small")
    assert report["failure"]["tensor"] == {"dtype": "float32", "shape": [2048, 2048]}


# Numba frees an array only when several are waiting, unless it is told otherwise.
@pytest.mark.parametrize(
    ("framework", "array"),
    [("numba", "cuda.device_array(shape, 'f4')"), ("taichi", "ti.ndarray(ti.f32, shape)")],
)
def test_live_arrays_are_the_drivers_blocks_at_each_point(cuwhy, framework, array):
    points = [[1024], [1024, 512, 2048], [512], [512, 768], []]
    job = f"""
        import cuwhy
        live = {{}}
        for number, rows in enumerate({points}):
            live = {{each: live[each] for each in rows if each in live}}
            for shape in [(each, 4096) for each in rows if each not in live]:
                live[shape[0]] = {array}
            cuwhy.snapshot(str(number))
    """
    variables = {**INSTALLED, "NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT": "0"}
    assert_passes(run_script(cuwhy, framework, job, **variables))
    for number, rows in enumerate(points):
        report = cuwhy.explain("--at", number)
        shaped = {(*each["shape"], each["bytes"]) for each in report["holders"] if each["shape"]}
        assert shaped == {(each, 4096, each * 4096 * 4) for each in rows}
        assert sum(each["bytes"] for each in report["holders"]) == report["memory"]["direct"]


@pytest.mark.parametrize(
    ("framework", "array"),
    [("numba", "cuda.device_array(%d, 'f4')"), ("taichi", "ti.ndarray(ti.f32, %d)")],
)
def test_an_array_of_three_quarters_of_the_gpu_is_no_default_block(cuwhy, framework, array):
    job = f"first, second = ({array % (192 << 20)} for _ in range(2))"
    diagnose(cuwhy, run_script(cuwhy, framework, job), "gpu-too-small")
