"""vLLM with dummy weights, against the figures in its own log."""

import re

import pytest
from cures import assert_passes, diagnose, value_in
from engines import vllm
from support import GiB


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
