"""CuPy's, Numba's and Taichi's arrays have their shapes also if they are gone by the job's end."""

import pytest
from cures import assert_passes, diagnose
from engines import run_script
from support import sources_in, text_of

# How to make an array of a shape and a type.
ARRAYS = {
    "cupy": "cupy.empty(shape, dtype)",
    "numba": "cuda.device_array(shape, dtype)",
    "taichi": "ti.ndarray(getattr(ti, dtype), shape)",
}


def shapes_at_peak(cuwhy):
    holders = cuwhy.explain()["holders"]
    return {(each["dtype"], *each["shape"]) for each in holders if each["shape"]}


@pytest.mark.parametrize("framework", ARRAYS)
def test_the_arrays_of_a_peak_that_has_passed_on_any_thread(cuwhy, framework):
    job = f"""
        from concurrent.futures import ThreadPoolExecutor
        def make(shape, dtype):
            return {ARRAYS[framework]}
        held = [make((3000, 1001), "float64"), make([77, 300, 129], "int16")]
        held.append(make(5 << 20, "uint8"))
        # Taichi cannot allocate on another thread.
        run = map if "ti" in dir() else ThreadPoolExecutor(1).map
        held += run(make, [(4096, 999)], ["float16"])
        held.clear()
    """
    assert_passes(run_script(cuwhy, framework, job, NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT="0"))
    assert shapes_at_peak(cuwhy) == {
        ("float64", 3000, 1001),
        ("int16", 77, 300, 129),
        ("uint8", 5 << 20),
        ("float16", 4096, 999),
    }


def test_the_copy_that_numba_makes_of_a_kernels_argument(cuwhy):
    job = """
        import numpy
        @cuda.jit
        def draw(frame):
            frame[0, 0] = 1
        draw[1024, 32](numpy.zeros((2048, 768), "complex64"))
    """
    assert run_script(cuwhy, "numba", job).returncode == 0
    assert shapes_at_peak(cuwhy) == {("complex64", 2048, 768)}


def test_taichis_vectors_matrices_and_pythons_own_types(cuwhy):
    job = """
        held = [ti.Matrix.ndarray(2, 3, ti.i32, (500, 700)), ti.ndarray(ti.math.vec3, (900, 800))]
        held += [ti.ndarray(int, (1000, 1100)), ti.ndarray(float, (1200, 1300))]
        held.clear()
    """
    assert_passes(run_script(cuwhy, "taichi", job, TI_DEFAULT_FP="64"))
    assert shapes_at_peak(cuwhy) == {
        ("int32", 500, 700, 2, 3),
        ("float64", 900, 800, 3),
        ("int32", 1000, 1100),
        ("float64", 1200, 1300),
    }


def test_taichis_sizes_may_be_numpys(cuwhy):
    job = """
        import numpy
        sizes = numpy.array([900, 0, 1100], "i4")[::2]
        held = [ti.ndarray(ti.f32, sizes), ti.ndarray(ti.i32, tuple(sizes * 2))]
        held.append(ti.Vector.ndarray(3, ti.f64, numpy.prod(sizes)))
        held.clear()
    """
    assert_passes(run_script(cuwhy, "taichi", job))
    expected = {("float32", 900, 1100), ("int32", 1800, 2200), ("float64", 990000, 3)}
    assert shapes_at_peak(cuwhy) == expected


@pytest.mark.parametrize("framework", ["cupy", "numba"])
def test_records_and_other_unusual_types(cuwhy, framework):
    job = f"""
        import numpy
        def make(shape, dtype):
            return {ARRAYS[framework].replace("empty", "ndarray")}
        particle = numpy.dtype([("position", "f4", 3), ("id", "i8")])
        held = [make((700, 900), particle), make((700, 900), numpy.dtype("M8[s]"))]
        held.clear()
    """
    assert_passes(run_script(cuwhy, framework, job, NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT="0"))
    assert shapes_at_peak(cuwhy) == {("record", 700, 900), ("datetime64", 700, 900)}
    result = run_script(cuwhy, framework, f"{job}    make((9000, 9000), particle)")
    refused = diagnose(cuwhy, result, "giant-allocation")["failure"]["tensor"]
    assert refused == {"dtype": "record", "shape": [9000, 9000]}


@pytest.mark.parametrize(
    "allocator", ["None", "cupy.cuda.malloc_async", "cupy.cuda.MemoryAsyncPool().malloc"]
)
def test_cupys_arrays_outside_its_usual_pool(cuwhy, allocator):
    job = f"""
        cupy.cuda.set_allocator({allocator})
        grid = cupy.empty((3001, 1001), "f")
        held = [grid.astype("d"), cupy.cuda.alloc(1 << 20)]
        del grid, held
    """
    assert_passes(run_script(cuwhy, "cupy", job))
    assert shapes_at_peak(cuwhy) == {("float32", 3001, 1001), ("float64", 3001, 1001)}
    result = run_script(cuwhy, "cupy", f"{job}    cupy.empty((30001, 20001), 'f')")
    refused = diagnose(cuwhy, result, "giant-allocation")["failure"]["tensor"]
    assert refused == {"dtype": "float32", "shape": [30001, 20001]}


# The constructor gets one more argument, or the array's class is replaced.
WITH_ANOTHER_ARGUMENT = """
    import inspect, textwrap
    source = textwrap.dedent(inspect.getsource(kind.__init__))
    source = source.replace("super()", "super(kind, self)")
    names = dict(vars(inspect.getmodule(kind)), kind=kind)
    exec(compile(source.replace(*%r), inspect.getfile(kind), "exec"), names)
    kind.__init__ = lambda *given, **more: names["__init__"](%s, **more)
"""
OTHER_VERSIONS = {
    "cupy": """
    cupy._core.core.ndarray = object
""",
    "numba": "\n    kind = cuda.cudadrv.devicearray.DeviceNDArrayBase"
    + WITH_ANOTHER_ARGUMENT % (("(self, ", "(self, new, "), "given[0], 0, *given[1:]"),
    "taichi": "\n    kind = ti.ScalarNdarray"
    + WITH_ANOTHER_ARGUMENT % (("arr_shape):", "arr_shape, new):"), "*given, 7"),
}


@pytest.mark.parametrize("framework", ARRAYS)
def test_arrays_that_are_made_otherwise_lose_only_their_shapes(cuwhy, framework):
    job = f"""{OTHER_VERSIONS[framework]}
    shape, dtype = (2048, 2048), "float32"
    held = [{ARRAYS[framework]} for _ in range(3)]
    held.clear()
    """
    result = run_script(cuwhy, framework, job, NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT="0")
    assert_passes(result)
    assert result.stderr.lower().count(f"not recording shapes: this {framework}") == 1
    largest = cuwhy.explain()["holders"][0]
    assert (largest["bytes"], largest["shape"]) == (48 << 20, None)
    assert sources_in(largest["stack"])[-1].startswith("held = [")


BUILD_FIELD = """
    def build(dtype, shape):
        builder = ti.FieldsBuilder()
        builder.dense(ti.ij, shape).place(ti.field(dtype))
        return builder.finalize()
"""


def test_fields_that_the_job_has_destroyed_since_the_peak(cuwhy):
    job = """
    trees = [build(ti.f32, (1024, 2048)), build(ti.i32, (2048, 1024))]
    ti.ndarray(ti.u8, (3000, 3000))
    for tree in trees:
        tree.destroy()
    ti.reset()
    """
    assert_passes(run_script(cuwhy, "taichi", BUILD_FIELD + job))
    expected = {("float32", 1024, 2048), ("int32", 2048, 1024), ("uint8", 3000, 3000)}
    assert shapes_at_peak(cuwhy) == expected


def test_a_field_does_not_get_the_shape_of_a_destroyed_one_of_its_size(cuwhy):
    job = """
    for tree in [build(ti.i32, (512, 4096)), build(ti.i32, (4096, 512))]:
        tree.destroy()
    kept = build(ti.f32, (1024, 2048))
    ti.ndarray(ti.f32, 1 << 29)
    """
    diagnose(cuwhy, run_script(cuwhy, "taichi", BUILD_FIELD + job), "giant-allocation")
    assert shapes_at_peak(cuwhy) == {("float32", 1024, 2048)}


def test_each_of_cupys_temporaries_while_the_collector_runs(cuwhy):
    job = """
        grid, garbage = cupy.empty((300, 7), "f"), []
        for step in range(3000):
            garbage.append([[] for _ in range(step % 7)])
            (grid + 1).sum(axis=0)
    """
    assert_passes(run_script(cuwhy, "cupy", job))
    shapes = [each["args"]["shape"] for each in cuwhy.log("--call=tensorAlloc")]
    assert shapes == [[300, 7]] + [[300, 7], [7]] * 3000


def test_cupys_raw_memory_has_no_shape_and_a_subclass_is_not_called(cuwhy):
    job = """
        class Guarded(cupy.ndarray):
            shape = data = dtype = property(lambda self: os._exit(3))
        kept = Guarded((512, 512), "f")
        raw = cupy.cuda.alloc(1 << 20)
    """
    assert_passes(run_script(cuwhy, "cupy", job))
    assert [each["args"]["shape"] for each in cuwhy.log("--call=tensorAlloc")] == [[512, 512], None]


@pytest.mark.parametrize("framework", ["cupy", "numba"])
def test_a_refusal_on_another_thread(cuwhy, framework):
    job = f"""
        from concurrent.futures import ThreadPoolExecutor
        def load(shape=(30000, 20000), dtype="f"):
            return {ARRAYS[framework]}
        ThreadPoolExecutor(1).submit(load).result()
    """
    failure = diagnose(cuwhy, run_script(cuwhy, framework, job), "giant-allocation")["failure"]
    assert failure["tensor"] == {"dtype": "float32", "shape": [30000, 20000]}
    assert sources_in(failure["stack"])[0] == f"return {ARRAYS[framework]}"


@pytest.mark.parametrize("framework", ARRAYS)
def test_an_input_that_grew_has_both_shapes(cuwhy, framework):
    job = f"""
        dtype, shape = "float32", (30000, 4096)
        table = {ARRAYS[framework]}
        for rows in [4000] * 8 + [%d]:
            frame = {ARRAYS[framework].replace("shape", "(rows, 4096)")}
            del frame
    """
    deferred = {"NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT": "0"}
    report = diagnose(cuwhy, run_script(cuwhy, framework, job % 40000, **deferred), "input-grew")
    assert "from 4000 to 40000" in text_of(report)
    assert_passes(run_script(cuwhy, framework, job % 4000, **deferred))
