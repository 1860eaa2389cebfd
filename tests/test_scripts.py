from support import CACHE, ROOT


def test_gpu_check_passes_with_the_simulator_in_the_gpus_place(cuwhy):
    result = cuwhy.bare(ROOT / "scripts/gpu-check", "--dry-run", env={"CUWHY_CACHE": str(CACHE)})
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Dry run, not a GPU" in result.stdout
    assert (result.stdout.count("| ok |"), result.stdout.count("| not run |")) == (16, 2)
