"""A small Paddle training loop. Usage: paddle_loop.py DEVICE FAULT [BATCH]

Each line that it prints has the time, and the bytes that Paddle counts as allocated.
"""

import sys
import time

import paddle
from paddle import nn

device, fault = sys.argv[1:3]
batch = int(sys.argv[3]) if sys.argv[3:] else 2048
paddle.set_device(device)
if device == "cpu":  # see paddle_host_as_gpu.cpp
    paddle.base.core.Place.is_custom_place = lambda _: True


def show():
    place = "host" if device == "cpu" else "device"
    allocated = getattr(paddle.base.core, f"{place}_memory_stat_current_value")("Allocated", 0)
    print("counter", time.time(), allocated, flush=True)


def to_host(tensor):
    """The array that Paddle returns lies in its host memory, which counts as the GPU's on "cpu"."""
    return tensor.numpy().copy() if device == "cpu" else tensor.numpy()


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.blocks = nn.LayerList(nn.Sequential(nn.Linear(64, 64), nn.Tanh()) for _ in range(8))
        self.head = nn.Linear(64, 512)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)


model = Net()
optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
history = []
show()
for _ in range(100 if fault.startswith("leak") else 2):
    outputs = model(paddle.ones([batch, 64]))
    show()
    outputs.mean().backward()
    show()
    optimizer.step()
    optimizer.clear_grad(set_to_zero=False)
    if fault.startswith("leak"):
        history.append(to_host(outputs) if fault == "leak-cured" else outputs.detach())
    del outputs
    show()

if fault.startswith("evaluate"):
    model.eval()
    with paddle.set_grad_enabled(fault != "evaluate-cured"):
        for _ in range(100):
            history.append(model(paddle.ones([batch, 64])).mean())

if fault == "backward":
    table = paddle.create_parameter([4096, 4096], "float32")
    loss = table[:1].sum()
    loss.backward()

if fault.startswith("load"):
    wide = nn.Linear(4096, 4096)
    paddle.save(wide.state_dict(), "wide.pdparams")
    wide.set_state_dict(paddle.load("wide.pdparams", return_numpy=fault == "load-cured"))
