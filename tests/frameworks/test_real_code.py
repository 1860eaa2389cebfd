"""Other people's training code, and the ways in which people run theirs."""

import pytest
from support import JOBS, TORCH_VERSIONS, sources_in, torch_python, verdict_of

PYTHON = torch_python("2.11")


def test_hugging_face_trainer_is_explained_by_module(cuwhy):
    printed = cuwhy.simulate("8G", PYTHON, JOBS / "gpt2_trainer.py", 16).stderr.split("\ncuwhy")[1]
    report = cuwhy.explain()
    assert report["verdict"]["cause"] == "gpu-too-small"
    module = report["failure"]["module"]
    assert module.startswith("transformer.h.")
    assert f"trainer.train()\n           in module {module} (" in printed
    assert "x transformer.h.*, up to" in printed
    layers = {entry["layer"]: entry["bytes"] for entry in report["activations_by_layer"]}
    assert layers["transformer.h.1"] == pytest.approx(layers["transformer.h.2"], rel=0.01)
    weights = next(h for h in report["holders"] if h["name"] == "transformer.h.*.mlp.c_fc.weight")
    assert (weights["count"], weights["shape"], weights["category"]) == (
        12,
        [768, 3072],
        "parameter",
    )
    assert any(h["dtype"] == "float16" for h in report["holders"] if h["category"] == "activation")


def test_a_trainer_that_fits_leaves_no_checkpoint(cuwhy):
    result = cuwhy.simulate("16G", PYTHON, JOBS / "gpt2_trainer.py", 1)
    assert result.returncode == 0, result.stderr
    assert not (cuwhy.folder / "checkpoints").exists()


def test_resnet_with_workers_and_cudnn(cuwhy):
    assert "lacks" not in cuwhy.simulate("4G", PYTHON, JOBS / "resnet.py", 64).stderr
    report = cuwhy.explain()
    assert report["verdict"]["cause"] == "gpu-too-small"
    assert report["failure"]["module"].startswith("layer")
    assert "cudnnBackendExecute" in report["failure"]["last_kernels"]
    assert "layer1.0" in [entry["layer"] for entry in report["activations_by_layer"]]
    assert len(report["processes"]) == 1
    assert cuwhy.simulate("8G", PYTHON, JOBS / "resnet.py", 64).returncode == 0


LAYERS = "nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 50000)).cuda()"


def test_threads_train_side_by_side_and_one_fails(cuwhy):
    code = f"""
        from concurrent.futures import ThreadPoolExecutor
        def train(rows):
            model = {LAYERS}
            for index in range(50):
                model(torch.ones(rows if index == 49 else 2, 8, device='cuda')).sum().backward()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(train, [2, 2, 9000, 2]))
    """
    cuwhy.torch_job(code, timeout=120)
    report = cuwhy.explain()
    assert (report["verdict"]["cause"], report["failure"]["tensor"]["shape"]) == (
        "input-grew",
        [9000, 50000],
    )
    assert report["failure"]["module_class"] == "Linear"


@pytest.mark.parametrize("version", TORCH_VERSIONS)
def test_the_failing_worker_of_mp_spawn_is_named(cuwhy, version):
    code = f"""
        def work(rank):
            torch.cuda.set_device(rank)
            model = {LAYERS}
            model(torch.ones(9000 if rank == 1 else 2, 8, device='cuda'))
        if __name__ == '__main__':
            torch.multiprocessing.spawn(work, nprocs=2)
    """
    cuwhy.torch_job(code, gpu="1Gx2", version=version)
    report = cuwhy.explain()
    failure = report["failure"]
    assert (verdict_of(report), failure["device"], failure["module"]) == (
        ("giant-allocation", "proven"),
        1,
        "1",
    )
    assert "out of memory" in failure["message"]


def test_a_notebook_kernel_survives_its_error(cuwhy):
    code = f"""
        from jupyter_client.manager import start_new_kernel
        manager, kernel = start_new_kernel()
        for cell in [
            "import torch; from torch import nn; model = {LAYERS}",
            "model(torch.ones(9000, 8, device='cuda'))",
            "kept = model(torch.ones(3, 8, device='cuda'))",
        ]:
            print(kernel.execute_interactive(cell, output_hook=id, timeout=60)['content']['status'])
        kernel.stop_channels()
        manager.shutdown_kernel()
    """
    result = cuwhy.simulate("1G", PYTHON, cuwhy.script(code)[1], env={"HOME": str(cuwhy.folder)})
    assert result.stdout.split() == ["ok", "error", "ok"], result.stderr
    report = cuwhy.explain()
    assert (report["verdict"]["cause"], report["recovered"]) == ("none", 1)
    assert not any(process["exception"] for process in report["processes"])


@pytest.mark.parametrize("reentrant", [True, False])
def test_gradient_checkpointing(cuwhy, reentrant):
    code = f"""
        from torch.utils.checkpoint import checkpoint
        weights = torch.ones(150 * MiB, device='cuda', requires_grad=True)
        def part(x):
            few = weights[:10]
            return (x * few).exp()
        x = torch.ones(10, device='cuda', requires_grad=True)
        checkpoint(part, x.cos().sin().cos(), use_reentrant={reentrant}).sum().backward()
    """
    cuwhy.torch_job(code)
    failure = cuwhy.explain()["failure"]
    assert (failure["node"], failure["phase"]) == ("SliceBackward0", "backward")
    assert sources_in(failure["stack"])[0] == "few = weights[:10]"


def test_torch_compile(cuwhy):
    code = """
        model = nn.Sequential(nn.Linear(8, 50000), nn.GELU(), nn.Linear(50000, 8)).cuda()
        compiled = torch.compile(model, fullgraph=True, dynamic=True)
        for rows in (16, 16, 9000):
            compiled(torch.ones(rows, 8, device='cuda')).sum().backward()
    """
    result = cuwhy.torch_job(code, env={"TORCHINDUCTOR_COMPILE_THREADS": "1"})
    report = cuwhy.explain()
    assert report["verdict"]["cause"] == "input-grew", result.stderr
    assert (report["failure"]["tensor"]["shape"], report["failure"]["step"]) == ([9000, 50000], 3)
    assert sources_in(report["failure"]["stack"])[0].startswith("compiled(")
    assert any((holder["name"] or "").endswith("2.weight") for holder in report["holders"])


@pytest.mark.parametrize("setting", ["", "backend:cudaMallocAsync"])
def test_cuda_graphs(cuwhy, setting):
    code = f"""
        model, x = {LAYERS}, torch.ones(100, 8, device='cuda')
        model(x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            captured = model(x)
        graph.replay()
        print('replayed')
        torch.empty(2000 * MiB, device='cuda')
    """
    result = cuwhy.torch_job(code, env={"PYTORCH_CUDA_ALLOC_CONF": setting})
    assert result.stdout == "replayed\n", result.stderr
    report = cuwhy.explain()
    largest = next(holder for holder in report["holders"] if holder["shape"] == [100, 50000])
    assert sources_in(largest["stack"]) == ["captured = model(x)"]
    assert report["failure"]["last_kernels"][0] == "(a graph)"
