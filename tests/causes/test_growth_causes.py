"""Memory that grows or lies idle: a job that fails, and the same job with the report's own fix."""

import re

import pytest
from cures import assert_passes, diagnose, environment_in, value_in
from support import JOBS, text_of, torch_python

TRAINER = """
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
    model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=48, n_head=2, use_cache=False))
    lengths = [%s for n in range(24)]
    rows = [dict.fromkeys(['input_ids', 'labels'], torch.ones(n).long()) for n in lengths]
    options = TrainingArguments('out', per_device_eval_batch_size=%d, bf16=True, max_steps=1,
        per_device_train_batch_size=1, eval_strategy='steps', eval_steps=1, save_strategy='no', %s)
    Trainer(model, options, train_dataset=rows, eval_dataset=rows,
            compute_metrics=lambda _: {}).train()
"""
JOINING = """
    model = nn.Linear(64, 1 << 14).cuda()
    model(torch.ones(1, 64, device='cuda')).sum().backward()
    gathered = None
    for n in range(%d):
        with torch.no_grad(), torch.autocast('cuda'):
            scores = model(torch.ones(%s, 64, device='cuda'))%s
        gathered = scores if gathered is None else torch.cat([gathered, scores])
"""
MAKE = "make = lambda size: torch.empty(size * MiB, dtype=torch.uint8, device='cuda')\n"
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
# Fills the pool's small blocks with a number, which the next unwritten result then has.
STALE = """
    x = torch.ones(2048, 512, device='cuda', requires_grad=True)
    [torch.full((128,), 10**9, dtype=torch.int32).cuda() for _ in range(4000)]
"""


def position_of(report):
    return report["failure"]["step"], report["failure"]["phase"]


def decode(cuwhy, form, batch, tokens):
    job = [torch_python("2.11"), JOBS / "decoding.py", form, int(batch), int(tokens)]
    return cuwhy.simulate("1G", *job)


@pytest.mark.parametrize(("length", "batch"), [("96 - 7 * (n % 3)", 1), ("96", 6)])
def test_a_trainer_gathers_predictions(cuwhy, length, batch):
    report = diagnose(cuwhy, cuwhy.torch_job(TRAINER % (length, batch, ""), gpu="800M"), "leak")
    assert position_of(report) == (1, "evaluation")
    assert report["verdict"]["alternatives"] == []
    setting = re.search(r"eval_accumulation_steps=\d+", text_of(report))[0]
    assert_passes(cuwhy.torch_job(TRAINER % (length, batch, setting), gpu="800M"))


@pytest.mark.parametrize(("batches", "rows"), [(4, "6000"), (30, "500 + 130 * (n % 4)")])
def test_a_loop_joins_predictions(cuwhy, batches, rows):
    report = diagnose(cuwhy, cuwhy.torch_job(JOINING % (batches, rows, "")), "leak")
    assert position_of(report) == (1, "evaluation")
    assert report["verdict"]["alternatives"] == []
    assert_passes(cuwhy.torch_job(JOINING % (batches, rows, "[:, :8].cpu()")))


def test_a_batch_that_doubles_is_no_join(cuwhy):
    job = """
        model = nn.Linear(4096, 4096).cuda()
        with torch.no_grad():
            for power in range(20):
                inputs = torch.ones(64 << power, 4096, device='cuda')
                outputs = model(inputs)
    """
    diagnose(cuwhy, cuwhy.torch_job(job), "input-grew")


@pytest.mark.parametrize(
    ("autocast", "rows", "phase"), [(False, 14000, "backward"), (True, 48000, "forward")]
)
def test_a_weights_shape_is_not_the_batch_that_fitted(cuwhy, autocast, rows, phase):
    """The refused line has also made a weight's gradient, or its copy in half precision."""
    job = f"""
        model = nn.Sequential(nn.Linear(16, 8192), nn.Linear(8192, 2048), nn.Linear(2048, 16))
        model.cuda()
        for rows in (256, 256, 256, {rows}):
            with torch.autocast('cuda', enabled={autocast}):
                loss = model(torch.zeros(rows, 16, device='cuda')).sum()
            loss.backward()
    """
    report = diagnose(cuwhy, cuwhy.torch_job(job), "input-grew")
    assert position_of(report) == (4, phase)
    assert f"from 256 to {rows} in dimension 0" in report["verdict"]["summary"]
    assert value_in(report, "size") == 256


@pytest.mark.parametrize("batch", [1, 256, 4096])
def test_a_batch_that_is_kept_is_not_taken_for_a_weight(cuwhy, batch):
    job = f"""
        model = nn.Sequential(nn.Linear(4096, 4096), nn.Linear(4096, 4096)).cuda()
        small = torch.zeros({batch}, 4096, device='cuda')
        for rows in (0, 0, 0, 10000):
            model(torch.zeros(rows, 4096, device='cuda') if rows else small).sum().backward()
    """
    report = diagnose(cuwhy, cuwhy.torch_job(job), "input-grew")
    assert position_of(report) == (4, "backward")
    assert f"from {batch} to 10000 in dimension 0" in report["verdict"]["summary"]


WIDENING_LINE = """
    class Net(nn.Linear):
        def forward(self, x):
            return (super().forward(x) * 2).double()
    model = Net(16, 8192).cuda()
    with torch.no_grad():
        for rows in %s:
            model(torch.zeros(rows, 16, device='cuda'))
"""


def test_two_operations_on_one_line_are_not_two_runs_of_it(cuwhy):
    diagnose(cuwhy, cuwhy.torch_job(WIDENING_LINE % [10000]), "gpu-too-small")
    report = diagnose(cuwhy, cuwhy.torch_job(WIDENING_LINE % [256, 256, 10000]), "input-grew")
    assert "from 256 to 10000 in dimension 0" in report["verdict"]["summary"]


def test_autocast_under_no_grad_keeps_no_graph(cuwhy):
    job = """
        model, kept = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 1 << 14)).cuda().eval(), []
        for _ in range(99):
            with torch.no_grad(), torch.autocast('cuda'):
                kept.append(model(torch.ones(1024, 64, device='cuda')))
    """
    report = diagnose(cuwhy, cuwhy.torch_job(job), "leak")
    assert report["failure"]["phase"] == "evaluation"
    assert "no_grad" not in text_of(report)


@pytest.mark.parametrize(("is_first", "step"), [(True, 1), (True, 3), (False, 1)])
def test_a_teacher_is_part_of_the_training_step(cuwhy, is_first, step):
    job = f"""
        student, teacher = nn.Linear(64, 64).cuda(), nn.Linear(64, 1 << 14).cuda().eval()
        optimizer = torch.optim.SGD(student.parameters())
        for step in range(1, 4):
            inputs = torch.ones(1 << 14 if step == {step} else 8, 64, device='cuda')
            if not {is_first}: outputs = student(inputs)
            with torch.no_grad(): wanted = teacher(inputs)[:, :64]
            if {is_first}: outputs = student(inputs)
            (outputs - wanted).sum().backward()
            optimizer.step()
    """
    assert cuwhy.torch_job(job).returncode == 1
    assert position_of(cuwhy.explain()) == (step, "forward")


@pytest.mark.parametrize("form", ["by-hand", "generate"])
def test_a_cache_grows_with_each_token(cuwhy, form):
    report = diagnose(cuwhy, decode(cuwhy, form, 512, 999), "kv-cache")
    # Keys and values, in two layers that are 1024 floats wide.
    assert value_in(report, "bytes_per_token") == 512 * 2 * 2 * 1024 * 4
    assert report["verdict"]["alternatives"] == []
    tokens = value_in(report, "new_tokens")
    assert_passes(decode(cuwhy, form, 512, tokens))
    longer = value_in(report, "tokens_at_batch_size") - 16
    assert longer > 1.5 * tokens
    assert_passes(decode(cuwhy, form, value_in(report, "batch_size"), longer))


def test_a_model_that_is_given_every_token_again_has_a_growing_input(cuwhy):
    diagnose(cuwhy, decode(cuwhy, "no-cache", 512, 999), "input-grew")


def test_an_idle_cache_starves_cublas(cuwhy):
    job = MAKE + "square = torch.ones(64, 64, device='cuda')\n"
    job += "make(torch.cuda.mem_get_info()[0] // MiB - 36)\n%s\nsquare @ square"
    report = diagnose(cuwhy, cuwhy.torch_job(job % ""), "cache-starves-library")
    cure = re.search(r"torch\.cuda\.\w+\(\)", text_of(report))[0]
    assert_passes(cuwhy.torch_job(job % cure))


def test_blocks_of_a_finished_loop_pin_segments(cuwhy):
    job = MAKE + "kept = []\nfor _ in range(8): make(110); kept.append(make(56))\nmake(280)"
    report = diagnose(cuwhy, cuwhy.torch_job(job), "fragmentation")
    assert_passes(cuwhy.torch_job(job, env=environment_in(report)))


def test_idle_memory_that_expandable_segments_cannot_use_is_no_fragmentation(cuwhy):
    job = MAKE + "pairs = [(make(2), make(18)) for _ in range(40)]\n"
    job += "pairs = [small for small, _ in pairs]\nmake(300)"
    assert cuwhy.torch_job(job).returncode == 1
    report = cuwhy.explain()
    assert report["memory"]["cached"] > 2 * report["failure"]["requested"]
    assert "fragmentation" not in [report["verdict"]["cause"], *report["verdict"]["alternatives"]]
    assert cuwhy.torch_job(job, env=EXPANDABLE).returncode == 1


@pytest.mark.parametrize(
    "use",
    [
        "wide = x.repeat(64, 1)\n    wide[wide > 0]",
        "rows = (x > 0).sum(dtype=torch.int32).item()\n    x.new_empty(rows, 64)",
    ],
)
def test_a_size_that_the_simulator_never_computed(cuwhy, use):
    diagnose(cuwhy, cuwhy.torch_job(f"{STALE}    {use}"), "simulation-artefact")


def test_a_true_shortage_just_after_a_read_is_no_artefact(cuwhy):
    job = f"{STALE}    total = x.sum().item()\n    x.new_empty(10**9, 64)"
    diagnose(cuwhy, cuwhy.torch_job(job), "giant-allocation")


def test_a_line_that_makes_a_scalar_and_then_a_mask_has_not_grown(cuwhy):
    job = """
        class Net(nn.Module):
            def forward(self, keep):
                mask = torch.where(keep, torch.tensor(0.0, device='cuda'), -1e9)
                return [torch.empty(100 << 18, device='cuda') for _ in range(10)]
        Net()(torch.empty(48, 1024, 1024, dtype=torch.bool, device='cuda'))
    """
    diagnose(cuwhy, cuwhy.torch_job(job), "gpu-too-small")


def test_a_leak_has_the_shape_of_what_is_kept(cuwhy):
    # A layer norm makes its statistics after its result.
    job = """
        model = nn.Sequential(nn.Linear(512, 2048), nn.Linear(2048, 512), nn.LayerNorm(512)).cuda()
        kept = []
        for _ in range(200):
            outputs = model(torch.ones(8192, 512, device='cuda'))
            outputs.sum().backward()
            kept.append(outputs.detach())
    """
    report = diagnose(cuwhy, cuwhy.torch_job(job), "leak")
    assert " x float32[8192, 512])" in report["verdict"]["evidence"][0]
