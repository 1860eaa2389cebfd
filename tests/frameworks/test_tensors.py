"""Which tensor broke, on which line, and who holds the rest."""

import json

import pytest
from support import JOBS, TORCH_VERSIONS, MiB, sources_in, text_of, torch_python, verdict_of

ALLOCATORS = [
    (version, setting)
    for version in TORCH_VERSIONS
    for setting in ("", "expandable_segments:True", "backend:cudaMallocAsync")
    if version != "1.10.2" or not setting
]


def named(report, category):
    return {h["name"]: h["count"] for h in report["holders"] if h["category"] == category}


def position(report):
    return report["failure"]["step"], report["failure"]["phase"]


@pytest.mark.parametrize(("version", "setting"), ALLOCATORS)
def test_live_tensors_equal_pytorchs_own_count_block_by_block(cuwhy, version, setting):
    env = {"PYTORCH_CUDA_ALLOC_CONF": setting} if setting else {}
    result = cuwhy.simulate("24G", torch_python(version), JOBS / "checked_training.py", env=env)
    assert result.returncode == 0, result.stderr
    checks = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(checks) == 10

    live = {}
    for call in cuwhy.log("--call", "tensor*,cuMemHostAlloc"):
        arguments = call["args"]
        if call["call"] == "tensorAlloc":
            live[arguments["ptr"]] = arguments
        elif call["call"] == "tensorFree":
            assert live.pop(arguments["ptr"]) == arguments
        elif arguments["bytesize"] == 12345:
            allocated, blocks = checks.pop(0)
            assert sum(tensor["size"] for tensor in live.values()) == allocated
            assert blocks in (None, {ptr: tensor["size"] for ptr, tensor in live.items()})
            shaped = [t["size"] for t in live.values() if t["shape"] is not None and t["dtype"]]
            assert sum(shaped) >= 0.99 * allocated
    assert checks == []


@pytest.mark.parametrize("version", TORCH_VERSIONS)
def test_an_accidental_broadcast_is_shown_as_its_shape_at_its_line(cuwhy, version):
    name = "my project/训练 一.py"
    code = """
        predictions = torch.ones(30000, 1, device='cuda')
        targets = torch.ones(30000, device='cuda')
        errors = predictions - targets
    """
    printed = cuwhy.torch_job(code, version=version, name=name).stderr
    assert "float32[30000, 30000]" in printed.split("Failed")[1].splitlines()[0]
    assert f"{name}:5 in <module>\n               errors = predictions - targets" in printed
    report = cuwhy.explain()
    assert report["failure"]["tensor"] == {"shape": [30000, 30000], "dtype": "float32"}
    assert "out of memory" in report["failure"]["message"]
    assert (report["coverage"]["python"], report["coverage"]["tensors"]) == (True, True)
    # PyTorch rounds each of the two up to 512 bytes, and takes 2 MiB for small tensors.
    memory = report["memory"]
    assert (memory["tensors"], memory["cached"]) == (2 * 120320, 2 * MiB - 2 * 120320)
    assert report["recovered"] == 0


MODEL = """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(512, 1024)
        self.fc2 = nn.Linear(1024, 512)
    def forward(self, x):
        hidden = self.fc1(x)
        return self.fc2(hidden.tanh())
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*[Block() for _ in range(4)])
    def forward(self, x):
        return self.layers(x)
def step(model, optimizer, rows=8):
    model(torch.ones(rows, 512, device='cuda')).sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize("version", TORCH_VERSIONS)
def test_holders_are_named_sorted_and_grouped(cuwhy, version):
    code = """
def main():
    model = Net().cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for index in range(92):
        step(model, optimizer, 8 if index < 91 else 40000)
main()"""
    assert "in step 92, during forward" in cuwhy.torch_job(MODEL + code, version=version).stderr
    report = cuwhy.explain()
    assert named(report, "parameter")["layers.*.fc1.weight"] == 4
    assert named(report, "gradient")["layers.*.fc2.bias.grad"] == 4
    assert named(report, "optimizer")["layers.*.fc1.weight.exp_avg_sq"] == 4
    assert report["failure"]["module"].startswith("layers.")
    sizes = [holder["bytes"] for holder in report["holders"]]
    assert sizes == sorted(sizes, reverse=True)
    assert sum(sizes) == report["memory"]["tensors"] + report["memory"]["direct"]
    by_layer = {entry["layer"]: entry["bytes"] for entry in report["activations_by_layer"]}
    assert by_layer["layers.0"] == pytest.approx(40000 * (1024 + 512) * 4, abs=2 * MiB)
    assert verdict_of(report) == ("input-grew", "likely")


@pytest.mark.parametrize("version", TORCH_VERSIONS)
def test_backward_names_its_node_and_its_forward_line(cuwhy, version):
    code = """
        weights = torch.ones(150 * MiB, device='cuda', requires_grad=True)
        few = weights[:10]
        few.exp().sum().backward()
    """
    printed = cuwhy.torch_job(code, version=version).stderr
    assert "in SliceBackward0, the backward of\n           job.py:4 in <module>" in printed
    report = cuwhy.explain()
    assert report["failure"]["node"] == "SliceBackward0"
    assert sources_in(report["failure"]["stack"]) == ["few = weights[:10]"]
    assert position(report) == (1, "backward")


def test_an_error_in_backward_names_its_forward_line_too(cuwhy):
    code = """
        signal = torch.ones(4096, device='cuda', requires_grad=True)
        squashed = signal.sigmoid()
        loss = squashed.sum()
        squashed.add_(1)
        loss.backward()
    """
    cuwhy.torch_job(code)
    report = cuwhy.explain()
    assert (report["verdict"]["cause"], report["failure"]["node"]) == (
        "not-cuda",
        "SigmoidBackward0",
    )
    assert sources_in(report["failure"]["stack"]) == [
        "squashed = signal.sigmoid()",
        "loss.backward()",
    ]


def test_several_models_and_optimizers_are_told_apart(cuwhy):
    code = """
generator, critic = Net().cuda(), Net().cuda()
fast, slow = torch.optim.Adam(generator.parameters()), torch.optim.Adam(critic.parameters())
for _ in range(3):
    step(generator, fast)
    step(critic, slow)
with torch.no_grad():
    critic(torch.ones(150000, 512, device='cuda'))"""
    cuwhy.torch_job(MODEL + code)
    report = cuwhy.explain()
    assert {"generator.layers.*.fc1.weight", "critic.layers.*.fc1.weight"} <= set(
        named(report, "parameter")
    )
    owners = {
        (h["name"].split(".")[0], h["optimizer"]) for h in report["holders"] if h["optimizer"]
    }
    assert owners == {("generator", "fast"), ("critic", "slow")}
    assert report["failure"]["module"].startswith("critic.layers.0")
    assert position(report) == (3, "evaluation")


def test_two_passes_in_each_round_are_one_step(cuwhy):
    code = """
a, b = Net().cuda(), Net().cuda()
for_a, for_b = torch.optim.Adam(a.parameters()), torch.optim.Adam(b.parameters())
for index in range(9):
    step(a, for_a)
    step(b, for_b, 8 if index < 4 else 150000)"""
    cuwhy.torch_job(MODEL + code)
    assert position(cuwhy.explain()) == (5, "forward")


def test_accumulated_passes_are_one_step(cuwhy):
    code = """
model = Net().cuda()
optimizer = torch.optim.Adam(model.parameters())
for index in range(100):
    model(torch.ones(8 if index < 17 else 150000, 512, device='cuda')).sum().backward()
    if index % 4 == 3:
        optimizer.step()"""
    cuwhy.torch_job(MODEL + code)
    assert position(cuwhy.explain()) == (5, "forward")


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_without_the_interpreter_categories_come_from_stacks(cuwhy, ending):
    code = f"""
model = Net().cuda()
optimizer = torch.optim.Adam(model.parameters())
step(model, optimizer)
kept = model(torch.ones(10000, 512, device='cuda'))
{ending}"""
    cuwhy.torch_job(MODEL + code)
    sums = {}
    for holder in cuwhy.explain()["holders"]:
        sums[holder["category"]] = sums.get(holder["category"], 0) + holder["bytes"]
    weights = 4 * (2 * 512 * 1024 + 1024 + 512) * 4
    assert [sums[c] for c in ("parameter", "gradient", "optimizer")] == [
        weights,
        weights,
        2 * weights,
    ]
    assert sums["activation"] > 200 * MiB


TOO_MUCH = "torch.empty(2000 * MiB, device='cuda')"
CAUGHT = f"try:\n    {TOO_MUCH}\nexcept RuntimeError:\n    pass\n"
RETRIED = "for n in (150, 200): torch.empty(n * MiB, device='cuda')"
TIDIED = f"try:\n    {TOO_MUCH}\nfinally:\n    torch.ones(1, device='cuda')"
WRAPPED = f"try:\n    {TOO_MUCH}\nexcept RuntimeError as error:\n    raise ValueError from error"
LIMITED = "torch.cuda.set_per_process_memory_fraction(0.1); torch.empty(50 * MiB, device='cuda')"


@pytest.mark.parametrize(
    ("code", "cause", "recovered", "says"),
    [
        (RETRIED, "none", 0, "succeeded"),
        (CAUGHT, "none", 1, "got past it"),
        (CAUGHT + "raise ValueError('no such split')", "not-cuda", 1, "ValueError: no such split"),
        (TIDIED, "giant-allocation", 0, "7.81 GiB"),
        (WRAPPED, "giant-allocation", 0, "7.81 GiB"),
        (LIMITED, "framework-limit", 0, "The driver was never asked"),
    ],
    ids=["retried", "caught", "caught-then-other", "tidied-up", "wrapped", "limited"],
)
def test_the_exception_that_ended_the_job_is_told_from_the_others(
    cuwhy, code, cause, recovered, says
):
    cuwhy.torch_job(code)
    report = cuwhy.explain()
    assert (report["verdict"]["cause"], report["recovered"]) == (cause, recovered)
    assert says in text_of(report)


def test_naming_runs_none_of_the_jobs_code_and_keeps_nothing_alive(cuwhy):
    code = f"""
        import gc, weakref
        is_armed = False
        def trap(name):
            if is_armed:
                print('ran', name)
        class Watched(nn.Parameter):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                trap(function)
                with torch._C.DisableTorchFunction():
                    return function(*args, **(kwargs or {{}}))
            grad = property(lambda self: trap('grad'))
        class Touchy(nn.Module):
            def __getattribute__(self, name):
                trap(name)
                return super().__getattribute__(name)
            __class__ = property(lambda self: trap('__class__') or Touchy)
            __hash__ = lambda self: trap('__hash__') or 1
        model = Touchy()
        model.weight = Watched(torch.ones(MiB, device='cuda'))
        gc.disable()
        is_armed = True
        try:
            {TOO_MUCH}
        except RuntimeError:
            sum(map(lambda x: x, range(1000)))
        is_armed = False
        del model
        print(torch.cuda.memory_allocated())
    """
    assert cuwhy.torch_job(code).stdout == "0\n"
    assert named(cuwhy.explain(), "parameter") == {"weight": 1}


def test_naming_gives_no_tensor_a_dictionary(cuwhy):
    """With one, every later call of its methods would be slower."""
    code = """
        import gc
        model = nn.Linear(256, 256).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(3):
            model(torch.ones(8, 256, device='cuda')).sum().backward()
            optimizer.step()
        tensors = [model.weight, model.weight.grad, optimizer.state[model.weight]['exp_avg']]
        print(sum(type(each) is dict for each in gc.get_referents(*tensors)))
    """
    assert cuwhy.torch_job(code).stdout == "0\n"
    assert named(cuwhy.explain(), "parameter") == {"weight": 1, "bias": 1}


def test_a_probe_for_a_gpu_is_not_blamed_for_a_later_mistake(cuwhy):
    code = "assert not torch.cuda.is_available(); raise ValueError('no such split')"
    cuwhy.torch_job(code, env={"CUDA_VISIBLE_DEVICES": ""})
    assert cuwhy.explain()["verdict"]["cause"] == "not-cuda"


@pytest.mark.parametrize("models", [1, 2])
def test_steps_are_still_counted_past_the_bound(cuwhy, models):
    code = f"""
models = [Net().cuda() for _ in range({models})]
optimizers = [torch.optim.Adam(model.parameters()) for model in models]
for index in range(700):
    step(models[0], optimizers[0], 8 if index < 699 else 40000)
    for pair in zip(models[1:], optimizers[1:]):
        step(*pair)"""
    cuwhy.torch_job(MODEL + code, env={"CUWHY_MAX_LOG": "1M"})
    report = cuwhy.explain()
    assert "--max-log" in report["gaps"][0]
    assert position(report) == (700, "forward")


def test_advice_about_the_model_is_given_only_where_the_model_is_the_trouble(cuwhy):
    code = "model = Net().cuda(); kept = [torch.ones(MiB, device='cuda') for _ in range(999)]"
    cuwhy.torch_job(MODEL + code)
    assert "load the model in half precision" not in text_of(cuwhy.explain())
    cuwhy.torch_job(MODEL + "models = [Net().cuda() for _ in range(99)]")
    assert "load the model in half precision" in text_of(cuwhy.explain())


@pytest.mark.parametrize("version", TORCH_VERSIONS)
def test_frozen_objects_are_named_and_stay_frozen(cuwhy, version):
    code = """
        import gc
        def main():
            frozen = nn.Linear(2048, 2048, bias=False).cuda()
            optimizer = torch.optim.Adam(frozen.parameters())
            frozen.weight.grad = torch.ones_like(frozen.weight)
            optimizer.step()
            gc.freeze()
            newer = nn.Embedding(2048, 2048).cuda()
            try:
                torch.empty(1 << 40, device='cuda')
            finally:
                sum(map(lambda x: x, range(1000)))
                collected = set(map(id, gc.get_objects()))
                print(id(frozen) in collected, id(newer) in collected, gc.isenabled())
        main()
    """
    assert cuwhy.torch_job(code, version=version).stdout == "False True True\n"
    report = cuwhy.explain()
    assert named(report, "parameter") == {"Linear.weight": 1, "Embedding.weight": 1}
    assert {"Linear.weight.exp_avg", "Linear.weight.exp_avg_sq"} <= set(named(report, "optimizer"))
