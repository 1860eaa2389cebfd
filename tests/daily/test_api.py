import pytest
from support import BUILD, CACHE, INSTALLED, MiB, assert_one_line


def test_regions_and_snapshots(cuwhy):
    code = """
        import cuwhy
        model = nn.Linear(2048, 2048, bias=False).cuda()
        cuwhy.snapshot("loaded")

        @cuwhy.region("scratch")
        def scratch(size):
            torch.empty(size * MiB, dtype=torch.uint8, device="cuda")

        for size in (10, 100, 30):
            scratch(size)
        later = torch.empty(400 * MiB, dtype=torch.uint8, device="cuda")
        print(cuwhy.is_recording(), cuwhy.report(at="scratch")["region"]["peak_tensors"] // MiB)
    """
    result = cuwhy.torch_job(code, env=INSTALLED)
    assert result.stdout == "True 116\n", result.stderr
    regions = [(r["name"], r["count"], r["peak_tensors"] / MiB) for r in cuwhy.explain()["regions"]]
    assert regions == [("loaded", 1, 16), ("scratch", 3, 116)]
    assert [holder["name"] for holder in cuwhy.explain("--at", "loaded")["holders"]] == ["weight"]
    assert "scratch peaked at 116 MiB" in cuwhy("explain", "--at", "scratch").stdout
    assert_one_line(cuwhy("explain", "--at", "other"), 2, "other", "loaded")


@pytest.mark.parametrize("version", ["3.8", "3.14"])
def test_outside_cuwhy_it_does_nothing(cuwhy, version):
    code = """
        import cuwhy
        with cuwhy.region("a"):
            print(cuwhy.snapshot("b"), cuwhy.is_recording(), cuwhy.report())
        try:
            cuwhy.report("absent")
        except cuwhy.Error as error:
            print("absent" in str(error))
    """
    python = CACHE / f"python-{version}/bin/python"
    result = cuwhy.bare(python, cuwhy.script(code, prelude="")[1], env=INSTALLED)
    assert (result.stdout, result.stderr) == ("None False None\nTrue\n", "")
    assert [path.name for path in cuwhy.folder.iterdir()] == ["job.py"]


def test_the_man_page_has_every_command(cuwhy):
    result = cuwhy.bare("man", "--warnings", "-l", BUILD / "share/man/man1/cuwhy.1")
    assert result.stderr == ""
    for words in ("cuwhy run", "--simulate", "cuwhy watch", "--max-growth", "cuwhy doctor"):
        assert words in result.stdout
