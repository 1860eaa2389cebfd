"""Real jobs for scripts/gpu-check. Usage: workloads.py NAME

One that succeeds prints, as JSON, a result that is the same on every run, and a step's seconds.
"""

import io
import json
import os
import statistics
import sys
import time

# Without this, cuBLAS's results may differ between runs.
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"


def timed(step, count=150):
    """`step` returns a number from the GPU, and so waits for it. The first ten warm up, and of the
    rest the first decile counts, which other load on the host disturbs least."""
    results, seconds = [], []
    for _ in range(count):
        before = time.perf_counter()
        results.append(float(step()).hex())
        seconds.append(time.perf_counter() - before)
    return {"result": results[::10], "seconds": statistics.quantiles(seconds[10:], n=10)[0]}


def seeded_torch():
    import torch

    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    return torch


def train(torch, model, loss_of):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step():
        loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return timed(step)


def training():
    torch = seeded_torch()
    layers = (torch.nn.TransformerEncoderLayer(256, 4, 1024) for _ in range(4))
    model, inputs = torch.nn.Sequential(*layers).cuda(), torch.randn(64, 16, 256, device="cuda")
    answer = train(torch, model, lambda: model(inputs).square().mean())
    if torch.cuda.get_allocator_backend() == "native":
        answer["tensors"] = torch.cuda.max_memory_allocated()
    return answer


def convolutions():
    torch = seeded_torch()
    nn = torch.nn
    blocks = ((nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()) for _ in range(4))
    model = nn.Sequential(*(layer for block in blocks for layer in block)).cuda()
    inputs = torch.randn(16, 32, 64, 64, device="cuda")
    return train(torch, model, lambda: model(inputs).square().mean())


def perceptron(torch):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)).cuda()
    return model, torch.randn(256, 512, device="cuda")


def graphs():
    torch = seeded_torch()
    model, inputs = perceptron(torch)
    graphed = torch.cuda.make_graphed_callables(model, (inputs,))
    return train(torch, model, lambda: graphed(inputs).square().mean())


def compiled():
    # No kernel that the compiler writes here adds numbers up, so its tuning changes no result.
    torch = seeded_torch()
    model, inputs = perceptron(torch)
    model.requires_grad_(False)
    fused = torch.compile(model)
    return timed(lambda: fused(inputs).square().mean().item())


def gpt2():
    from transformers import GPT2Config, GPT2Model

    torch = seeded_torch()
    model = GPT2Model(GPT2Config(n_layer=2, vocab_size=1000, attn_implementation="eager")).cuda()
    tokens = torch.randint(1000, (4, 128), device="cuda")
    return train(torch, model, lambda: model(tokens).last_hidden_state.square().mean())


def cupy_products():
    import cupy

    matrix = cupy.linspace(0, 1, 1 << 20, dtype=cupy.float32).reshape(1024, 1024)
    return timed(lambda: cupy.tanh(matrix @ matrix.T / 1024).sum())


def jax_training():
    # XLA otherwise chooses its kernels by timing them.
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
    import jax

    inputs = jax.random.normal(jax.random.key(0), (256, 512))
    weights = [jax.random.normal(jax.random.key(1), (512, 512)) / 32]
    slope_of = jax.jit(jax.value_and_grad(lambda w: (jax.numpy.tanh(inputs @ w) ** 2).mean()))
    if jax.default_backend() != "gpu":
        sys.exit("JAX does not use the GPU")

    def step():
        loss, slope = slope_of(weights[0])
        weights[0] -= slope
        return loss

    return timed(step)


def cupy_leak():
    import cupy

    kept, size = [], cupy.cuda.Device().mem_info[1] // 200
    while True:
        kept.append(cupy.ones(size, cupy.uint8) + 1)


def paddle_training():
    import paddle

    paddle.seed(0)
    model = paddle.nn.Sequential(paddle.nn.Linear(512, 2048), paddle.nn.Linear(2048, 512))
    optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
    inputs = paddle.randn([256, 512])

    def step():
        optimizer.clear_grad()
        loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return {**timed(step), "tensors": paddle.device.cuda.max_memory_allocated()}


def paddle_leak():
    import paddle

    kept, size = [], paddle.device.cuda.get_device_properties().total_memory // 800
    while True:
        kept.append(paddle.ones([size]) + 1)


def jax_leak():
    import jax

    kept, size = [], jax.devices("gpu")[0].memory_stats()["bytes_limit"] // 800
    for step in range(400):
        kept.append(jax.numpy.full(size, step, "float32").block_until_ready())


def load_checkpoint():
    import torch

    file = io.BytesIO()
    torch.save([torch.ones(16 << 20, device="cuda") for _ in range(8)], file)
    torch.cuda.empty_cache()
    count = (torch.cuda.mem_get_info()[0] >> 26) - 5
    model = [torch.empty(16 << 20, device="cuda") for _ in range(count)]
    file.seek(0)
    model += torch.load(file)


def bad_index():
    import torch

    torch.ones(4, 8, device="cuda").index_select(0, torch.tensor([9], device="cuda")).sum().item()


def two_ranks():
    import torch

    torch.distributed.init_process_group("nccl")
    torch.distributed.all_reduce(torch.ones(8, device="cuda:0"))


print(json.dumps(globals()[sys.argv[1]]()))
