"""Real JupyterLab in a browser, with a kernel that was not launched under cuwhy."""

import json
import socket

import pytest
from playwright.sync_api import expect
from support import CACHE, CUWHY, INSTALLED, wait_until

CELLS = [
    "%load_ext cuwhy",
    "import torch\nkept = torch.ones(2**26, device='cuda')",
    "# <b>first</b>\nfirst = torch.ones(2**31, device='cuda')",
    "second = [torch.ones(2**25, device='cuda') for _ in range(99)]",
    "raise KeyError('labels')",
    "raise RuntimeError('CUDA error: no kernel image is available for execution on the device')",
    "%%cuwhy\nscratch = torch.ones(2**20, device='cuda').repeat(8)\n6 * 7",
]


@pytest.fixture
def lab(cuwhy):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "nbformat": 4,
        "nbformat_minor": 4,
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python"}},
        "cells": [{**cell, "source": source} for source in CELLS],
    }
    (cuwhy.folder / "n.ipynb").write_text(json.dumps(notebook))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The outer cuwhy only stands in for the GPU.
    machine = [CUWHY, "run", "-q", "--out=machine", "--simulate=2G", "--allow-writes"]
    machine += ["--allow-network", "env", "-u", "LD_PRELOAD", "-u", "CUWHY_RUN_FOLDER"]
    server = [CACHE / "platforms/bin/python", "-m", "jupyterlab", "--no-browser", "--allow-root"]
    server += ["--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=test"]
    server += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    server += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    log = cuwhy.folder / "server.log"
    env = {**INSTALLED, "HOME": str(cuwhy.folder)}
    with (
        log.open("w") as file,
        cuwhy.start(*machine, *server, env=env, stdout=file, stderr=file) as process,
    ):
        try:
            wait_until(lambda: "is running at" in log.read_text(), 90)
            yield f"http://127.0.0.1:{port}/lab/tree/n.ipynb?token=test"
        finally:
            process.terminate()


def test_one_line_is_enough(cuwhy, lab, browser):
    page = browser.new_page(viewport={"width": 1400, "height": 4500})
    page.goto(lab)
    page.get_by_text("| Idle").wait_for(timeout=90_000)

    def run(number, words):
        cell = page.locator(".jp-Notebook .jp-Cell").nth(number)
        cell.locator(".jp-InputPrompt").click()
        page.keyboard.press("Control+Enter")
        expect(cell).to_contain_text(words, timeout=90_000)
        return cell.locator("pre.cuwhy")

    run(0, "restarting the kernel")
    wait_until(lambda: any(len(list(run.iterdir())) > 1 for run in cuwhy.runs()))
    page.wait_for_timeout(5000)
    run(1, "[1]:")
    first = run(2, "giant-allocation").inner_text()
    assert "Cell In[2]:2" in first
    assert "first = torch.ones(2**31, device='cuda')" in first
    second = run(3, "Holders").inner_text()
    assert "Cell In[3]:1" in second
    assert "8.00 GiB" not in second
    unrelated = run(4, "KeyError: 'labels'")
    third = run(5, "cuwhy: ").inner_text()
    assert "Cell In[5]:1" in third
    assert "out of memory" not in third
    measured = run(6, "Cell In[6] peaked at 292 MiB").inner_text()
    assert "Cell In[6]:2" in measured
    assert "42" in page.locator(".jp-OutputArea-executeResult").inner_text()
    assert unrelated.count() == 0
    page.screenshot(path=cuwhy.folder / "lab.png")
