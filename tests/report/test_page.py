import pytest
from cures import trouble
from pasted import FULL
from support import BUILT_JOBS, assert_one_line

MARKUP = "<script>document.title='run'<!--<img src=x onerror=alert(1)>"


@pytest.fixture
def show(cuwhy, browser):
    """Opens the latest run's page, and afterwards checks that it fetched and threw nothing."""
    page = browser.new_page(offline=True)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("file:") or faults.append(request))

    def show(*arguments, **options):
        result = cuwhy("explain", "--html", "report.html", *arguments, **options)
        assert result.returncode == 0, result.stderr
        page.goto((cuwhy.folder / "report.html").as_uri())
        return page

    yield show
    page.close()
    assert faults == []


def column(page, index):
    return page.locator(f"#holders td:nth-child({index})").all_text_contents()


def shown_range(page):
    return [float(end) for end in page.get_attribute("#chart", "data-range").split(",")]


def test_a_leak_by_keyboard_and_mouse(cuwhy, show):
    trouble(cuwhy, "2G", "--fault=leak --steps=60")
    page = show()
    assert "is kept from every step" in page.inner_text("h1")
    assert "activation" in page.inner_text("#legend")
    assert "CUDA_ERROR_OUT_OF_MEMORY" in page.inner_text("#call")
    assert not page.is_visible("#segments")
    view = page.evaluate("data.views[0]")
    assert view["steps"][-1][1] == cuwhy.explain()["failure"]["step"]
    assert max(sum(row[1:]) for row in view["samples"]) * 1024 == pytest.approx(
        view["limit"], rel=0.05
    )

    for key in ("Tab", "Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    whole = shown_range(page)
    for key in ("+", "ArrowRight"):
        page.keyboard.press(key)
    start, end = shown_range(page)
    assert end - start == pytest.approx((whole[1] - whole[0]) / 2)
    assert start > whole[0] + (end - start) / 2
    page.click("#reset")
    assert shown_range(page) == whole
    box = page.locator("#chart").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 100)
    page.mouse.up()
    assert shown_range(page)[0] > whole[0]

    page.get_by_role("button", name="Count").press("Enter")
    counts = [int(text) for text in column(page, 2)]
    assert counts == sorted(counts, reverse=True) != sorted(counts)
    bar = page.locator("#flame button", has_text="parameter (")
    narrow = bar.bounding_box()["width"]
    bar.press("Enter")
    assert bar.bounding_box()["width"] > 5 * narrow

    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("html[data-theme=dark]")
    assert page.evaluate(colour) != light
    page.click("#theme")
    assert page.evaluate(colour) == light


def test_segments_are_drawn_when_fragmentation_matters(cuwhy, show):
    trouble(cuwhy, "2G", f"--fault=fragment --amount={220 << 20}")
    assert show().locator("#segments span").first.inner_text() == "218 MiB idle of 220 MiB"


def test_a_choice_of_rank(cuwhy, show):
    job = cuwhy.script("start().get('cuMemAlloc_v2', (1 + int(os.environ['RANK'])) * 100 * MiB)")
    for rank in "01":
        cuwhy.simulate("1G", "--run-id=pair", *job, env={"RANK": rank})
    page = show()
    assert column(page, 1) == ["200 MiB"]
    page.select_option("#rank", label="Rank 0")
    assert column(page, 1) == ["100 MiB"]


def test_names_stay_text(cuwhy, show):
    module = "</script>" + MARKUP.replace(".", "")
    job = f"""
        model = nn.ModuleDict({{{module!r}: nn.Linear(999, 999)}}).cuda()
        torch.empty(999 * MiB, device='cuda')
    """
    cuwhy.torch_job(job, name=f"{MARKUP}\x1b.py")
    page = show()
    assert page.title().startswith("cuwhy: out of memory")
    assert page.locator("img").count() == 0
    assert any(name.startswith("</script><script>") for name in column(page, 4))
    assert f"{MARKUP}\\x1b.py" in page.inner_text("#call")


def test_a_pasted_error_has_a_page_too(cuwhy, show):
    page = show("-", stdin=FULL)
    assert "7.80 GiB" in page.inner_text("h1")
    assert not page.is_visible("#chart")


def test_a_long_run_makes_a_small_page(cuwhy, show):
    cuwhy.simulate("1G", "--max-log=2M", BUILT_JOBS / "stress", "churn", 1, 300000)
    assert show().is_visible("#chart")
    assert (cuwhy.folder / "report.html").stat().st_size < 1e6


def test_a_users_own_file_is_not_replaced(cuwhy):
    cuwhy.job("start()")
    assert_one_line(cuwhy("explain", "--html", "job.py"), 2, "job.py exists")
    for _ in range(2):
        assert cuwhy("explain", "--html", "report.html").returncode == 0
    assert_one_line(cuwhy("explain", "--html", "missing/report.html"), 2, "cannot write")
