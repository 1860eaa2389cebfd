"""TensorFlow's pip wheel. Each refusal takes ten seconds, for which its pool waits."""

import json

from cures import assert_passes, diagnose, value_in
from engines import TENSORFLOW, compare_counters, tensorflow, with_empty_cusolver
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


def test_fit_sizes_it_by_what_it_uses(cuwhy):
    result = cuwhy(
        "fit", "--json", "--", *TENSORFLOW, "graph", env=with_empty_cusolver(cuwhy.folder)
    )
    answer = json.loads(result.stdout)
    assert 750 * MiB < answer["peak_tensors"] < answer["range"]["low"] < 1600 * MiB
    assert_passes(tensorflow(cuwhy, f"{answer['needs'] // MiB}M", "graph"))
