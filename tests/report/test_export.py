import functools
import http.server
import threading

import pytest
from cures import trouble
from support import CACHE, assert_one_line, torch_python

OPEN_TRACE = """async (bytes) => {
  await app.openTraceFromBuffer({buffer: new Uint8Array(bytes).buffer, title: "run"});
}"""
QUERY = """async (sql) => {
  const result = await app.trace.engine.query(sql);
  return Number(result.iter({}).get(result.columns()[0]));
}"""


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def perfetto(browser):
    """Perfetto's own interface, with its trace processor as WebAssembly."""
    handler = functools.partial(QuietHandler, directory=CACHE / "perfetto")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        page = browser.new_page(service_workers="block", bypass_csp=True)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto(address)
        page.wait_for_function("window.app !== undefined")
        yield page
        page.close()
        server.shutdown()


def test_perfettos_trace_processor_reads_the_trace(cuwhy, perfetto):
    trouble(cuwhy, "1G", "--fault=leak --steps=60 --depth=1")
    assert cuwhy("export", "--format=perfetto", "-o", "trace.json").returncode == 0
    perfetto.evaluate(OPEN_TRACE, list((cuwhy.folder / "trace.json").read_bytes()))
    perfetto.wait_for_function("app.trace !== undefined", timeout=120_000)

    def ask(sql):
        return perfetto.evaluate(QUERY, sql)

    report = cuwhy.explain()
    assert ask("select sum(value) from stats where severity in ('error', 'data_loss')") == 0
    assert ask("select count() from slice where name like 'step %'") == report["failure"]["step"]
    assert ask("select count() from slice where name = 'cuMemAlloc failed'") == 2
    gemms = len(cuwhy.log("--call=cublasSgemm"))
    assert ask("select count() from slice where name = 'cublasSgemm'") == gemms > 0
    parameters = sum(each["bytes"] for each in report["holders"] if each["category"] == "parameter")
    counters = "counter join counter_track track on track_id = track.id"
    assert ask(f"select max(value) from {counters} where name like '%parameter'") == parameters


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"])
def test_pytorchs_viewer_reads_the_snapshot(cuwhy, allocator):
    trouble(cuwhy, "1G", "--batch=256", env={"PYTORCH_CUDA_ALLOC_CONF": allocator})
    assert cuwhy("export", "--format=torch-snapshot", "-o", "run.pickle").returncode == 0
    check = """
        import pickle
        from torch.cuda import _memory_viz as viewer
        snapshot = pickle.load(open('run.pickle', 'rb'))
        assert 'total_reserved' in viewer.segsum(snapshot)
        assert 'raise OutOfMemoryError' in viewer.trace(snapshot)
        assert viewer.trace_plot(snapshot) and viewer.segment_plot(snapshot)
        rows = [row.rsplit(' ', 1) for row in viewer.memory(snapshot, str).splitlines()]
        assert any('trouble.py' in stack for stack, _ in rows)
        print(sum(int(size) for stack, size in rows if 'active_allocated' in stack))
    """
    result = cuwhy.bare(torch_python("2.11"), cuwhy.script(check, prelude="")[1])
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) == cuwhy.explain()["memory"]["tensors"]


def test_what_cannot_be_exported(cuwhy):
    cuwhy.run("true")
    assert_one_line(cuwhy("export", "--format=perfetto", "-o", "a"), 2, "nothing to export")
    assert_one_line(cuwhy("export", "--format=svg", "-o", "a"), 2, "--format")
    assert_one_line(cuwhy("export", "--format=perfetto", "-o", "a", "--rank=3"), 2, "no rank 3")
    assert [path.name for path in cuwhy.folder.iterdir()] == ["cuwhy-runs"]
