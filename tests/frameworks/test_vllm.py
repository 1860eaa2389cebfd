"""vLLM with dummy weights, against the figures in its own log."""

import re

import pytest
from cures import assert_passes, diagnose, value_in
from engines import compare_counters, vllm
from support import GiB, MiB, text_of

SPLIT = {"tensor_parallel_size": 2, "disable_custom_all_reduce": True, "enforce_eager": True}


def test_the_advised_length_fits_and_its_memory_is_as_it_says(cuwhy):
    report = diagnose(cuwhy, vllm(cuwhy, "4G", 1 << 18, 0.5), "gpu-too-small")
    result = vllm(cuwhy, "4G", int(value_in(report, "size")), 0.5, afterwards=2 * MiB)
    assert_passes(result)
    own, recorded = compare_counters(cuwhy, result)
    assert (recorded, len(own)) == (own, 3)
    holders = cuwhy.explain()["holders"]

    def compare(pattern, key, value, more=0):
        said = float(re.search(pattern + r" ([\d.]+) GiB", result.stdout + result.stderr)[1])
        recorded = (sum(each["bytes"] for each in holders if each[key] == value) + more) / GiB
        assert recorded == pytest.approx(said, abs=0.01)
        assert said > 0.02

    (table,) = (each for each in holders if (each["name"] or "").endswith("cos_sin_cache"))
    compare("Model loading took", "category", "parameter", table["bytes"])
    compare("Available KV cache memory:", "category", "kv-cache")
    compare(r"Graph capturing finished in \d+ secs, took", "name", "CUDA graphs")


def test_the_advised_share_fits_beside_a_neighbour(cuwhy):
    neighbour = "--sim-neighbour=python=5G"
    report = diagnose(cuwhy, vllm(cuwhy, "8G", 2048, 0.9, neighbour), "other-processes")
    assert "at the peak" not in cuwhy("explain").stdout
    assert_passes(vllm(cuwhy, "8G", 2048, value_in(report, "fraction"), neighbour))


def test_a_worker_that_only_logs_its_error_is_heard(cuwhy):
    result = vllm(cuwhy, "8Gx2", 2048, 0.8, "--sim-neighbour=python=5G", **SPLIT)
    report = diagnose(cuwhy, result, "other-processes")
    assert value_in(report, "fraction") == pytest.approx(0.26, abs=0.02)
    assert report["memory"]["other_processes"] == 5 * GiB
    assert "WorkerProc failed to start" in result.stdout + result.stderr


def test_a_cache_that_starves_the_job_is_shrunk(cuwhy):
    report = diagnose(cuwhy, vllm(cuwhy, "4G", 2048, 0.9, afterwards=GiB), "preallocation")
    excess = report["holders"][0]["bytes"] - value_in(report, "cache_bytes")
    assert_passes(vllm(cuwhy, "4G", 2048, 0.9 - excess / (4 * GiB), afterwards=GiB))


def test_weights_that_do_not_fit_are_split_over_two_gpus(cuwhy):
    result = vllm(cuwhy, "6Gx2", 256, 0.85, layers=190)
    assert "--tensor-parallel-size" in text_of(diagnose(cuwhy, result, "gpu-too-small"))
    assert "cuwhy fix" not in result.stderr
    # Now a worker is refused, and sends its error to the engine.
    report = diagnose(cuwhy, vllm(cuwhy, "6Gx2", 256, 0.85, layers=190, **SPLIT), "gpu-too-small")
    assert "Lower --gpu-memory-utilization" in text_of(report)
    assert_passes(vllm(cuwhy, "6Gx2", 256, 0.72, layers=190, **SPLIT))


def test_weights_that_do_not_fit_are_quantised(cuwhy):
    """The model is that of the test above. Then the trial of its graphs does not fit."""
    result = vllm(cuwhy, "6G", 256, 0.8, layers=190, quantization="fp8")
    advice = text_of(diagnose(cuwhy, result, "gpu-too-small"))
    assert "pass --enforce-eager" in advice
    assert "utilization" not in advice
    assert_passes(vllm(cuwhy, "6G", 256, 0.8, layers=190, quantization="fp8", enforce_eager=True))


def test_each_trial_and_a_small_share_have_their_own_setting(cuwhy):
    """The last run is the cure of all three."""
    result = vllm(cuwhy, "4G", 32768, 0.9, max_num_batched_tokens=1 << 17)
    advice = text_of(diagnose(cuwhy, result, "gpu-too-small"))
    assert "lower --max-num-batched-tokens" in advice
    assert "utilization" not in advice

    batch = {"max_num_batched_tokens": 8192}
    result = vllm(cuwhy, "4G", 32768, 0.9, max_num_seqs=8192, **batch)
    assert "lower --max-num-seqs" in text_of(diagnose(cuwhy, result, "gpu-too-small"))

    report = diagnose(cuwhy, vllm(cuwhy, "4G", 32768, 0.05, **batch), "gpu-too-small")
    assert "Raise --gpu-memory-utilization" in text_of(report)
    assert_passes(vllm(cuwhy, "4G", 32768, 0.9, **batch))


def test_without_chunked_prefill_the_length_is_lowered_with_the_batch(cuwhy):
    def serve(length):
        batch = {"max_num_batched_tokens": length, "enable_chunked_prefill": False}
        return vllm(cuwhy, "4G", length, 0.9, **batch)

    advice = text_of(diagnose(cuwhy, serve(1 << 17), "gpu-too-small"))
    assert "If prefill is not chunked, lower --max-model-len" in advice
    assert_passes(serve(8192))
