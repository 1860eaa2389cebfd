import getpass
import json
import re
import tarfile

import pytest
from gpu import ptx_of, with_stack
from support import CACHE, ROOT, MiB, verdict_of

# These need NVIDIA's own runtime, or kernels that run.
ONLY_ON_A_GPU = {"static-cudart-12", "static-cudart-13", "device-assert", "nvcc"}
ONLY_ON_A_GPU |= {"cupy", "cupy-leak", "jax", "jax-leak", "paddle", "paddle-leak", "paddle-limit"}


def gpu_check(cuwhy, *arguments, before=(), **env):
    command = [*before, ROOT / "scripts/gpu-check", *arguments]
    return cuwhy.bare(*command, env={"CUWHY_CACHE": str(CACHE), **env}, timeout=1800)


def outcomes_in(result):
    return dict(re.findall(r"^\| (\S+) \| (ok|FAILS|not run) \|", result.stdout, re.MULTILINE))


SOME_ROWS = ["sizes", "routes", "trainer", "training", "gemms", "cap", "leak", "nvcc", "doctor"]


@pytest.mark.parametrize(
    ("rows", "least_dumps"), [(SOME_ROWS, 5), pytest.param([], 46, marks=pytest.mark.exhaustive)]
)
def test_a_dry_run_passes_and_leaves_dumps_with_no_names(cuwhy, rows, least_dumps):
    scratch = cuwhy.folder / "margaret"
    scratch.mkdir()
    set_up = 'hostname lab-seven.example.org && ip link set lo up && exec "$@"'
    renamed = ["unshare", "-run", "sh", "-c", set_up, "sh"]
    options = ["--dry-run", "--seconds=1700", "--out=all.tar.xz", *(rows and ["--only", *rows])]
    result = gpu_check(cuwhy, *options, before=renamed, USER="margaret", TMPDIR=str(scratch))
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Dry run, not a GPU" in result.stdout
    outcomes = outcomes_in(result)
    not_ok = {row for row, outcome in outcomes.items() if outcome != "ok"}
    assert not_ok == ONLY_ON_A_GPU.intersection(rows or ONLY_ON_A_GPU)
    assert len(outcomes) > (len(rows) or 50)

    archive = cuwhy.folder / "all.tar.xz"
    assert archive.stat().st_size < 16 * MiB
    names = re.compile(rb"margaret|lab-seven|/%s/" % getpass.getuser().encode())
    with tarfile.open(archive) as tar:
        for entry in tar:
            contents = tar.extractfile(entry).read() if entry.isfile() else b""
            assert not names.search(f"{entry.name} /{entry.uname}/".encode() + contents), entry.name
        tar.extractall(cuwhy.folder, filter="data")
    dumps = sorted(cuwhy.folder.glob("gpu-check/*/*.dump"))
    assert len(dumps) >= least_dumps
    for dump in dumps:
        then, now = json.loads(dump.with_suffix(".json").read_text()), cuwhy.explain(dump)
        assert (verdict_of(now), now["memory"]) == (verdict_of(then), then["memory"]), dump
        assert len(now["gaps"]) == len(then["gaps"])


def test_an_archive_is_compared_with_the_simulator_of_its_card(cuwhy):
    """The archive's driver is one that the simulator of that card does not have by default."""
    options = ["--simulate=l4", "--sim-driver=floor=70M", "--allow-writes", "-q"]
    elsewhere = [ROOT / "build/bin/cuwhy", "run", *options, "env", "-u", "LD_PRELOAD"]
    assert (
        gpu_check(cuwhy, "--out=l4.tar.xz", "--only", "sizes", "floor", before=elsewhere).returncode
        == 0
    )
    shown = gpu_check(cuwhy, "--compare", "l4.tar.xz").stdout
    assert "--simulate l4" in shown
    assert "| sizes | reserve | 475.0 MiB | 475.0 MiB | agrees |" in shown
    assert "| floor | floor | 70.0 MiB | 32.0 MiB | differs |" in shown
    assert "--sim-driver=floor=71680K" in shown


def test_a_failing_row_stops_nothing(cuwhy):
    result = gpu_check(cuwhy, "--dry-run=64M", "--out=a.tar.xz", "--only", "routes", "capture")
    assert result.returncode == 1
    assert outcomes_in(result) == {"gpu": "ok", "routes": "FAILS", "capture": "ok"}
    with tarfile.open(cuwhy.folder / "a.tar.xz") as tar:
        assert "gpu-check/routes/1.stderr" in tar.getnames()


def test_out_of_time_it_still_leaves_an_archive(cuwhy):
    result = gpu_check(cuwhy, "--dry-run", "--seconds=1", "--out=a.tar.xz")
    assert set(outcomes_in(result).values()) == {"not run"}
    assert result.returncode == 1
    assert tarfile.is_tarfile(cuwhy.folder / "a.tar.xz")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--compare", "notes.txt"], "not an archive"),
        (["--dry-run", "--out=notes.txt"], "File exists"),
    ],
)
def test_a_file_that_is_not_its_own_is_refused_and_kept(cuwhy, options, words):
    notes = cuwhy.folder / "notes.txt"
    notes.write_text("mine")
    result = gpu_check(cuwhy, *options)
    assert (result.returncode, words in result.stderr, notes.read_text()) == (1, True, "mine")


def test_nvidias_assembler_gives_the_probes_kernel_its_stack(cuwhy):
    (ptxas,) = CACHE.glob("torch-2.11/lib/*/site-packages/triton/backends/nvidia/bin/ptxas")
    (cuwhy.folder / "deep.ptx").write_text(ptx_of("deep", with_stack(2048)))
    assert "2048 bytes stack frame" in cuwhy.bare(ptxas, "-v", "-arch=sm_90", "deep.ptx").stderr
