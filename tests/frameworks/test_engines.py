"""ONNX Runtime and llama.cpp."""

import json
import re
import subprocess

import pytest
from cures import assert_passes, diagnose, value_in
from engines import (
    STAND_INS,
    WIDENING,
    compare_counters,
    llama_cpp,
    llama_environment,
    run_script,
    widen,
    write_llama,
)
from support import CACHE, INSTALLED, JOBS, MiB, text_of


def test_onnx_runtime_names_the_node_that_asked(cuwhy):
    result = widen(cuwhy, 1100, 2100, 4100)
    report = diagnose(cuwhy, result, "gpu-too-small")
    arena = [each for each in report["holders"] if each["name"] == "ONNX Runtime's pool"]
    assert sum(each["bytes"] for each in arena) > 0.95 * report["memory"]["direct"]
    advice = text_of(report)
    assert "The node widen needed 1.00 GiB" in advice
    assert "arena_extend_strategy=kSameAsRequested" in advice
    assert_passes(widen(cuwhy, 1100, 2100, 4100, arena_extend_strategy="kSameAsRequested"))


def test_onnx_runtimes_own_limit_and_a_giant_request_name_the_node_too(cuwhy):
    report = diagnose(cuwhy, widen(cuwhy, 1000, gpu_mem_limit=100 * MiB), "framework-limit")
    assert "The node widen needed 250 MiB" in text_of(report)
    assert "Raise gpu_mem_limit" in text_of(report)
    assert_passes(widen(cuwhy, 1000, gpu_mem_limit=800 * MiB))

    report = diagnose(cuwhy, widen(cuwhy, 16384), "giant-allocation")
    assert "The node widen needed 4.00 GiB" in text_of(report)
    assert_passes(widen(cuwhy, 16384 // int(value_in(report, "pieces"))))


def test_onnx_runtimes_arena_is_what_its_exception_says_at_each_point(cuwhy):
    """It tells how much of its limit is left."""
    job = f"""{WIDENING % ({"gpu_mem_limit": 2000 * MiB}, [100, 500, 1500])}\
        try:
            session.run(None, {{'x': numpy.ones((9000, 1), 'f'), 'w': numpy.ones((1, 65536), 'f')}})
        except Exception as error:
            print(error)
        __import__('cuwhy').snapshot(str(rows))
    """
    result = run_script(cuwhy, "onnx", job, "4G", **INSTALLED)
    left = re.findall(r"Available memory of (\d+)", result.stdout)
    recorded = [
        sum(
            each["bytes"]
            for each in cuwhy.explain("--at", rows)["holders"]
            if each["name"] == "ONNX Runtime's pool"
        )
        for rows in (100, 500, 1500)
    ]
    assert recorded == [2000 * MiB - int(size) for size in left], result.stderr
    assert len(set(recorded)) == 3


LAYERS = """
    from onnx import helper, numpy_helper
    def open_session(count, dtype="f4"):
        weights = [
            numpy_helper.from_array(numpy.full((4096, 4096), i, dtype), f"w{i}")
            for i in range(count)
        ]
        nodes = [
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(count)
        ]
        kind = weights[0].data_type
        ends = ([helper.make_tensor_value_info(name, kind, None)] for name in ("x0", f"x{count}"))
        graph = helper.make_graph(nodes, "layers", *ends, weights)
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
        return onnxruntime.InferenceSession(
            model.SerializeToString(), providers=["CUDAExecutionProvider"])
    %s
"""


def test_onnx_runtimes_weights_get_no_advice_about_inputs(cuwhy):
    result = run_script(cuwhy, "onnx", LAYERS % "open_session(5)", "350M")
    report = diagnose(cuwhy, result, "gpu-too-small")
    assert "smaller inputs cannot help: convert the model to float16" in text_of(report)
    assert_passes(run_script(cuwhy, "onnx", LAYERS % "open_session(5, 'f2')", "350M"))


def test_onnx_runtimes_sessions_that_are_kept_are_a_leak(cuwhy):
    loop = """kept = []
    for _ in range(9):
        session = open_session(1)
        session.run(None, {"x0": numpy.ones((4, 4096), "f")})
        %s"""
    result = run_script(cuwhy, "onnx", LAYERS % (loop % "kept.append(session)"), "1200M")
    advice = text_of(diagnose(cuwhy, result, "leak"))
    assert "144 MiB is kept from every iteration" in advice
    assert "drop each before the next is made" in advice
    assert_passes(run_script(cuwhy, "onnx", LAYERS % (loop % "del session"), "1200M"))
    assert "Make one and use it again" in advice
    once = (loop % "kept.append(session)").replace("session = ", "session = kept[0] if kept else ")
    assert_passes(run_script(cuwhy, "onnx", LAYERS % once, "1200M"))


def test_llama_cpps_buffers_are_its_own_figures(cuwhy):
    result = llama_cpp(cuwhy, "-c", 16384, command=("fit", "--json", "--"))
    answer = json.loads(result.stdout)
    said = dict(re.findall(r"CUDA0 (model|KV|compute) buffer size = +([\d.]+) MiB", result.stderr))
    ours = {name: f"{size / MiB:.2f}" for name, size in answer["categories"].items()}
    assert ours == {
        "parameter": said["model"],
        "kv-cache": said["KV"],
        "activation": said["compute"],
    }
    holders = {each["name"]: (each["dtype"], each["shape"]) for each in cuwhy.explain()["holders"]}
    assert holders["cache_k.*"] == ("f16", [512, 16384])
    assert holders["blk.*.ffn_up.weight"] == ("f16", [512, 2048])
    gpu = f"--simulate={answer['needs'] // MiB}M"
    assert_passes(llama_cpp(cuwhy, "-c", 16384, command=("run", gpu)))


def test_live_bytes_are_the_buffers_in_llama_cpps_log_at_each_point(cuwhy):
    library = CACHE / "llama.cpp/lib"
    compiler = ["c++", JOBS / "llama_contexts.cpp", f"-I{library.parent}/include", f"-L{library}"]
    compiler += ["-lllama", "-Wl,--allow-shlib-undefined", "-o", "contexts"]
    subprocess.check_call(compiler, cwd=cuwhy.folder)
    result = cuwhy.simulate("1G", "./contexts", write_llama(cuwhy), env=llama_environment())
    own, recorded = compare_counters(cuwhy, result)
    assert len(set(own)) == 5
    # Its log has two decimals.
    assert recorded == pytest.approx(own, abs=0.02 * MiB)


def test_each_of_llama_cpps_buffers_has_a_setting_that_fits(cuwhy):
    # This context is the model's own.
    report = diagnose(cuwhy, llama_cpp(cuwhy, "-c", 0), "kv-cache")
    assert_passes(llama_cpp(cuwhy, "-c", int(value_in(report, "tokens"))))

    wide = ["-c", 16384, "-b", 8192, "-fa", "off", "-ub"]
    report = diagnose(cuwhy, llama_cpp(cuwhy, *wide, 4096), "gpu-too-small")
    size = int(value_in(report, "size"))
    assert_passes(llama_cpp(cuwhy, *wide, size))
    result = llama_cpp(cuwhy, *wide[:-1], LLAMA_ARG_UBATCH="4096")
    assert value_in(diagnose(cuwhy, result, "gpu-too-small"), "size") == size

    small = {"command": ("run", "--simulate=64M")}
    report = diagnose(cuwhy, llama_cpp(cuwhy, "-c", 256, **small), "gpu-too-small")
    layers = int(value_in(report, "layers"))
    assert layers > 0
    assert_passes(llama_cpp(cuwhy, "-c", 256, "-ngl", layers, **small))

    assert "smaller quantisation" in text_of(report)
    quantise = CACHE / "llama.cpp/bin/llama-quantize", "model.gguf", "small.gguf", "Q4_0"
    assert cuwhy.bare(*quantise, env=llama_environment(STAND_INS)).returncode == 0
    (cuwhy.folder / "small.gguf").replace(cuwhy.folder / "model.gguf")
    assert_passes(llama_cpp(cuwhy, "-c", 256, **small))
