"""TensorFlow's pip wheel. Each refusal takes ten seconds, for which its pool waits."""

import json

import pytest
from cures import assert_passes, diagnose, value_in
from engines import TENSORFLOW, compare_counters, run_script, tensorflow, with_empty_cusolver
from support import MiB, sources_in, text_of


def test_live_bytes_equal_get_memory_info(cuwhy):
    own, recorded = compare_counters(cuwhy, tensorflow(cuwhy, "2G", "none"))
    assert len(set(own)) == 4
    assert recorded == own
    (added,) = (
        each["args"]
        for each in cuwhy.log("--call=tensorAlloc")
        if sources_in(each["stack"]) == ["shifted = square + 1"] and each["args"]["size"] > MiB
    )
    assert (added["dtype"], added["shape"]) == ("float32", [2048, 2048])


def test_a_leak_has_its_keeper(cuwhy):
    report = diagnose(cuwhy, tensorflow(cuwhy, "2G", "leak", 400), "leak")
    kept = report["holders"][0]
    assert (kept["name"], kept["dtype"], kept["shape"]) == ("Mul", "float16", [2048, 2048])
    assert kept["kept_by"] == "history"
    assert "several shapes" not in text_of(report)
    assert ".numpy()" in text_of(report)
    assert_passes(tensorflow(cuwhy, "2G", "leak-cured", 400))


def test_an_eager_refusal_has_its_operator_and_line(cuwhy):
    report = diagnose(cuwhy, tensorflow(cuwhy, "2G", "eager", 400), "framework-limit")
    failure = report["failure"]
    assert (failure["name"], failure["tensor"]["shape"]) == ("MatMul", [4096, 4096])
    assert sources_in(failure["stack"])[0] == "product = squared @ large"
    assert_passes(tensorflow(cuwhy, "2G", "eager", int(value_in(report, "memory_limit"))))


def test_a_refusal_in_a_graph_has_the_line_that_called_it(cuwhy):
    report = diagnose(cuwhy, tensorflow(cuwhy, "1G", "graph"), "input-grew")
    assert report["failure"]["tensor"] == {"shape": [48000, 2048], "dtype": "float32"}
    assert report["failure"]["name"] in ("matmul", "gradient_tape/Tile")
    assert "tensorflow_loop.py" in report["verdict"]["evidence"][0]
    assert sources_in(report["failure"]["stack"]) == ["train_step(tf.zeros((48000, 2048)))"]


# Its error comes after a traceback that is longer than what is recorded of a message.
DEEP_GRAPH = """
    def with_a_name_that_makes_each_line_of_the_traceback_long(a, depth):
        if depth:
            return with_a_name_that_makes_each_line_of_the_traceback_long(a, depth - 1)
        return a[:, None] - a[None, :]
    square = tf.function(with_a_name_that_makes_each_line_of_the_traceback_long, autograph=False)
    square(tf.zeros(20000), 30)
"""
ASYNCHRONOUS = """
    tf.config.experimental.set_synchronous_execution(False)
    square = tf.zeros((20000, 1)) - tf.zeros((1, 20000))
    tf.test.experimental.sync_devices()
"""


@pytest.mark.parametrize("job", [DEEP_GRAPH, ASYNCHRONOUS], ids=["graph", "asynchronous"])
def test_a_refused_element_wise_result_is_the_failure(cuwhy, job):
    result = run_script(cuwhy, "tensorflow", job)
    failure = diagnose(cuwhy, result, "giant-allocation")["failure"]
    assert (failure["name"].lower(), failure["requested"]) == ("sub", 4 * 20000**2)
    assert failure["tensor"] == {"dtype": "float32", "shape": [20000, 20000]}
    assert "failed to allocate memory" in failure["message"]
    (cuwhy.folder / "log").write_text(result.stderr.split("\ncuwhy (simulated)")[0])
    assert cuwhy.explain("log")["verdict"]["cause"] == "gpu-too-small"


def test_a_refused_cast_does_not_get_its_inputs_type(cuwhy):
    result = run_script(cuwhy, "tensorflow", "tf.cast(tf.zeros((10000, 10000)), tf.int32)")
    failure = diagnose(cuwhy, result, "gpu-too-small")["failure"]
    assert failure["tensor"] == {"dtype": "4-byte", "shape": [10000, 10000]}


def test_tensors_in_larger_blocks_keep_their_shape(cuwhy):
    job = "kept = [tf.zeros((4096, 4096)) + i for i in range(30)]"
    report = diagnose(cuwhy, run_script(cuwhy, "tensorflow", job), "leak")
    assert "several shapes" not in text_of(report)
    assert "x float32[4096, 4096] in larger blocks" in cuwhy("explain").stdout


def test_weights_that_fill_the_gpu_get_no_advice_about_the_batch(cuwhy):
    job = """
        import keras
        keras.Sequential([keras.Input((8192,)), *(keras.layers.Dense(8192) for _ in range(4))])
    """
    report = diagnose(cuwhy, run_script(cuwhy, "tensorflow", job), "gpu-too-small")
    assert "smaller batch" not in text_of(report)


def test_fit_sizes_it_by_what_it_uses(cuwhy):
    result = cuwhy(
        "fit", "--json", "--", *TENSORFLOW, "graph", env=with_empty_cusolver(cuwhy.folder)
    )
    answer = json.loads(result.stdout)
    assert 750 * MiB < answer["peak_tensors"] < answer["range"]["low"] < 1600 * MiB
    assert_passes(tensorflow(cuwhy, f"{answer['needs'] // MiB}M", "graph"))


def test_a_leak_on_its_own_threads_is_named_by_its_operator(cuwhy):
    job = """
        tf.config.experimental.set_synchronous_execution(False)
        square, kept = tf.zeros((2048, 2048)), []
        for _ in range(100):
            shifted = square + 1
            kept.append(%s)
        tf.test.experimental.sync_devices()
    """
    report = diagnose(cuwhy, run_script(cuwhy, "tensorflow", job % "shifted * 2"), "leak")
    assert "call .numpy() on what is kept from Mul." in text_of(report)
    assert_passes(run_script(cuwhy, "tensorflow", job % "(shifted * 2).numpy()[0, 0]"))


def test_each_way_to_shrink_activations_works(cuwhy):
    job = """
        tf.keras.mixed_precision.set_global_policy({policy!r})
        Dense = tf.keras.layers.Dense
        blocks = [
            tf.keras.Sequential([tf.keras.Input((16,)), Dense(512, "relu"), Dense(16)])
            for _ in range(24)
        ]
        weights = [each for block in blocks for each in block.trainable_variables]
        for _ in range(2):
            with tf.GradientTape() as tape:
                x = tf.zeros(({batch}, 16))
                for block in blocks:
                    x = {call}(x)
                loss = tf.reduce_mean(x)
            gradients = tape.gradient(loss, weights)
    """

    def run(policy="float32", batch=16384, call="block"):
        return run_script(cuwhy, "tensorflow", job.format(policy=policy, batch=batch, call=call))

    report = diagnose(cuwhy, run(), "gpu-too-small")
    assert report["failure"]["phase"] == "backward"
    assert "a smaller batch, or tf.keras.mixed_precision, or tf.recompute_grad" in text_of(report)
    assert_passes(run(batch=8192))
    assert_passes(run(policy="mixed_float16"))
    assert_passes(run(call="tf.recompute_grad(block)"))


KERAS_FIT = """
    import keras, numpy
    finished = []
    for _ in range({models}):
        layers = (keras.layers.Dense(2048) for _ in range({layers}))
        model = keras.Sequential([keras.Input((2048,)), *layers])
        model.compile({optimizer!r}, "mse", jit_compile=False)
        model.fit(numpy.zeros((1, 2048), "f"), numpy.zeros((1, 2048), "f"), verbose=0)
        {then}
"""


def fit_keras(cuwhy, layers, optimizer="adam", models=1, then="pass"):
    job = KERAS_FIT.format(models=models, layers=layers, optimizer=optimizer, then=then)
    return run_script(cuwhy, "tensorflow", job)


def test_models_that_are_kept_from_each_fold_are_a_leak(cuwhy):
    report = diagnose(cuwhy, fit_keras(cuwhy, 4, models=6, then="finished.append(model)"), "leak")
    assert "clear_session()" in text_of(report)
    assert_passes(fit_keras(cuwhy, 4, models=6, then="del model; keras.backend.clear_session()"))
    # Here the garbage collector frees them in time, so there is nothing to warn of.
    assert_passes(fit_keras(cuwhy, 2, models=10))


def test_an_optimizers_state_gets_no_advice_about_the_batch(cuwhy):
    report = diagnose(cuwhy, fit_keras(cuwhy, 24), "optimizer-state")
    assert "Use a lighter optimizer" in text_of(report)
    assert_passes(fit_keras(cuwhy, 24, "sgd"))


def test_cublas_that_cannot_start_is_the_failure_although_the_graph_went_on(cuwhy):
    result = fit_keras(cuwhy, 18)
    assert "No blas support for stream" in result.stderr
    assert diagnose(cuwhy, result, "optimizer-state")["failure"]["call"] == "cublasCreate"


def test_a_graph_that_frees_nothing_leaks(cuwhy):
    job = """
        step = tf.function(lambda u: u * 0.99)
        state, history = tf.zeros((2048, 2048)), []
        for _ in range(100):
            state = step(state)
            history.append(%s)
    """
    report = diagnose(cuwhy, run_script(cuwhy, "tensorflow", job % "state"), "leak")
    assert "Do not keep GPU arrays in `history`" in text_of(report)
    assert_passes(run_script(cuwhy, "tensorflow", job % "state.numpy()[0, 0]"))


KERAS_MODEL = """
    import keras, numpy
    model = keras.Sequential([keras.Input((%d,)), keras.layers.Dense(%d)])
    model.compile("sgd", "mse", jit_compile=False)
"""


def test_a_data_set_that_cannot_be_copied_to_the_gpu_stays_on_the_host(cuwhy):
    start = KERAS_MODEL % (1024, 8)
    start += "    data = numpy.zeros((300000, 1024), 'f'), numpy.zeros((300000, 8), 'f')\n"
    result = run_script(cuwhy, "tensorflow", start + "    model.fit(*data)")
    assert "Dst tensor is not initialized" in result.stderr
    report = diagnose(cuwhy, result, "giant-allocation")
    assert report["failure"]["tensor"] == {"dtype": "float32", "shape": [300000, 1024]}
    (cuwhy.folder / "log").write_text(result.stderr.split("\ncuwhy (simulated)")[0])
    for advised in (report, cuwhy.explain("log")):
        assert "with tf.device('CPU'):" in text_of(advised)
    cure = """
    with tf.device('CPU'):
        batches = tf.data.Dataset.from_tensor_slices(data).batch(4096, drop_remainder=True)
    model.fit(batches, verbose=0)
    """
    assert_passes(run_script(cuwhy, "tensorflow", start + cure))


def test_what_keras_gathers_is_not_the_users_to_empty(cuwhy):
    """A part is one batch: Keras compares the shapes of several on the GPU, with real kernels."""
    job = f"""{KERAS_MODEL % (16, 8192)}
    for part in numpy.split(numpy.zeros((40960, 16), "f"), %d):
        model.predict(part, batch_size=1024, verbose=0)
    """
    report = diagnose(cuwhy, run_script(cuwhy, "tensorflow", job % 1), "leak")
    assert "call it on parts of the data" in text_of(report)
    assert_passes(run_script(cuwhy, "tensorflow", job % 40))


KERAS_VALIDATION = """
    import keras, numpy
    layers = (keras.layers.Dense(size) for size in (8192, 2048, 16))
    model = keras.Sequential([keras.Input((16,)), *layers])
    model.compile("sgd", "mse", jit_compile=%s)
    train, test = [numpy.zeros((768, 16), "f")] * 2, [numpy.zeros((24576, 16), "f")] * 2
    model.fit(*train, 256, validation_data=test, validation_batch_size=%d, verbose=0)
"""


@pytest.mark.parametrize(
    ("uses_xla", "flags"), [(False, ""), (True, ""), (True, "--xla_gpu_autotune_level=0")]
)
def test_a_larger_validation_batch_is_compared_with_the_training_batch(cuwhy, uses_xla, flags):
    def run(batch):
        job = KERAS_VALIDATION % (uses_xla, batch)
        return run_script(cuwhy, "tensorflow", job, XLA_FLAGS=flags)

    report = diagnose(cuwhy, run(24576), "input-grew")
    assert "from 256 to 24576 in dimension 0" in text_of(report)
    assert_passes(run(value_in(report, "size")))


def test_under_xla_a_batch_for_predicting_has_grown_but_one_in_a_larger_block_has_not(cuwhy):
    job = f"""{KERAS_VALIDATION % (True, 256)}
    larger = keras.Sequential([keras.Input((16,)), *map(keras.layers.Dense, (1 << 20, 16))])
    larger.compile("sgd", "mse", jit_compile=True)
    %s
    """
    result = run_script(cuwhy, "tensorflow", job % "model.predict(test[0], 24576, verbose=0)")
    assert "from 256 to 24576" in text_of(diagnose(cuwhy, result, "input-grew"))
    result = run_script(cuwhy, "tensorflow", job % "larger.fit(*train, 260, verbose=0)")
    diagnose(cuwhy, result, "giant-allocation")


ONE_PASS = {
    "wider layers in a graph": """
        sizes = 16, 64, 256, 1024, 12000
        weights = [tf.zeros(shape) for shape in zip(sizes, sizes[1:])]
        @tf.function
        def model(x):
            for weight in weights:
                x = tf.nn.relu(x @ weight) * 2
            return x
        model(tf.zeros((16384, 16)))
    """,
    "wider layers of Keras's": """
        import keras
        layers = (keras.layers.Dense(size, "relu") for size in (64, 256, 1024, 12000))
        keras.Sequential([keras.Input((16,)), *layers])(tf.zeros((16384, 16)))
    """,
    "a loop under a tape": """
        x, weight = tf.zeros((4096, 1024)), tf.Variable(tf.zeros(1024))
        with tf.GradientTape():
            for _ in range(60):
                x = tf.tanh(x * weight + tf.sin(x))
    """,
    "a recurrent layer": """
        import keras, numpy
        model = keras.Sequential([keras.Input((600, 8)), keras.layers.SimpleRNN(256)])
        model.compile("sgd", "mse", jit_compile=False)
        model.fit(numpy.zeros((2048, 600, 8), "f"), numpy.zeros((2048, 256), "f"), batch_size=2048)
    """,
    "XLA's temporaries after its trials": """
        @tf.function(jit_compile=True)
        def model(x):
            x = tf.reshape(x @ x, [-1])
            return tf.cumsum(tf.tanh(x[:, None] * x[None]))
        model(tf.zeros((112, 112)))
    """,
}


@pytest.mark.parametrize("name", ONE_PASS)
def test_one_pass_is_neither_a_leak_nor_an_input_that_grew(cuwhy, name):
    report = diagnose(cuwhy, run_script(cuwhy, "tensorflow", ONE_PASS[name]), "gpu-too-small")
    assert "a smaller batch" in text_of(report)
    assert "JAX" not in text_of(report)


@pytest.mark.parametrize("option", ["reduce_retracing", "jit_compile"])
def test_a_graph_that_is_run_on_a_longer_input_is_told_from_that(cuwhy, option):
    job = f"""
        weight = tf.zeros((16, 8192))
        model = tf.function(lambda x: tf.nn.relu(x @ weight), {option}=True)
        for rows in (1024, 1024, 1024, 24576):
            model(tf.zeros((rows, 16)))
    """
    report = diagnose(cuwhy, run_script(cuwhy, "tensorflow", job), "input-grew")
    assert "from 1024 to 24576 in dimension 0" in text_of(report)


def test_a_refusal_in_xlas_trials_is_not_the_pools_first_block(cuwhy):
    job = """
        weight = tf.zeros((16, 8192))
        tf.function(lambda x: tf.nn.relu(x @ weight), jit_compile=True)(tf.zeros((%d, 16)))
    """
    result = run_script(cuwhy, "tensorflow", job % 24576)
    report = diagnose(cuwhy, result, "gpu-too-small")
    assert (report["failure"]["name"], report["failure"]["requested"]) == ("autotuning", 784 * MiB)
    assert "a smaller batch" in text_of(report)
    (cuwhy.folder / "log").write_text(result.stderr.split("\ncuwhy (simulated)")[0])
    assert "JAX" not in text_of(report) + text_of(cuwhy.explain("log"))
    assert_passes(run_script(cuwhy, "tensorflow", job % 2048))
