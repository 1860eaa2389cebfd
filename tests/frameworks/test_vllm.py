"""vLLM with dummy weights, against the figures in its own log."""

import re

import pytest
from cures import assert_passes, diagnose, value_in
from engines import vllm
from support import GiB, text_of


def test_the_advised_length_fits_and_its_memory_is_as_it_says(cuwhy):
    report = diagnose(cuwhy, vllm(cuwhy, "4G", 1 << 18, 0.5), "gpu-too-small")
    result = vllm(cuwhy, "4G", int(value_in(report, "size")), 0.5)
    assert_passes(result)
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
    assert_passes(vllm(cuwhy, "8G", 2048, value_in(report, "fraction"), neighbour))


def test_a_cache_that_starves_the_job_is_shrunk(cuwhy):
    report = diagnose(cuwhy, vllm(cuwhy, "4G", 2048, 0.9, afterwards=GiB), "preallocation")
    excess = report["holders"][0]["bytes"] - value_in(report, "cache_bytes")
    assert_passes(vllm(cuwhy, "4G", 2048, 0.9 - excess / (4 * GiB), afterwards=GiB))


def test_weights_that_do_not_fit_are_split_over_two_gpus(cuwhy):
    result = vllm(cuwhy, "6Gx2", 256, 0.85, layers=190)
    assert "--tensor-parallel-size" in text_of(diagnose(cuwhy, result, "gpu-too-small"))
    assert "cuwhy fix" not in result.stderr
    split = {"tensor_parallel_size": 2, "disable_custom_all_reduce": True, "enforce_eager": True}
    # Now a worker is refused, and sends its error to the engine.
    report = diagnose(cuwhy, vllm(cuwhy, "6Gx2", 256, 0.85, layers=190, **split), "gpu-too-small")
    assert "Lower --gpu-memory-utilization" in text_of(report)
    assert_passes(vllm(cuwhy, "6Gx2", 256, 0.72, layers=190, **split))


def test_a_trial_batch_and_a_small_share_each_have_their_own_setting(cuwhy):
    """The last run is the cure of both."""
    result = vllm(cuwhy, "4G", 32768, 0.9, max_num_batched_tokens=1 << 17)
    advice = text_of(diagnose(cuwhy, result, "gpu-too-small"))
    assert "lower --max-num-batched-tokens" in advice
    assert "utilization" not in advice

    report = diagnose(cuwhy, vllm(cuwhy, "4G", 32768, 0.05), "gpu-too-small")
    assert "Raise --gpu-memory-utilization" in text_of(report)
    assert_passes(vllm(cuwhy, "4G", 32768, 0.9))
