"""Paddle's activations fill the GPU. Usage: paddle_deep.py DEVICE BATCH [recompute|auto_cast]"""

import sys

import paddle
from paddle import nn
from paddle.distributed.fleet.utils import recompute

paddle.set_device(sys.argv[1])


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.blocks = nn.LayerList(
            nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 16)) for _ in range(24)
        )

    def forward(self, x):
        for block in self.blocks:
            x = (
                recompute(block, x, preserve_rng_state=False)
                if "recompute" in sys.argv
                else block(x)
            )
        return x


model = Net()
optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
for _ in range(2):
    inputs = paddle.ones([int(sys.argv[2]), 16])
    inputs.stop_gradient = False
    with paddle.amp.auto_cast("auto_cast" in sys.argv, custom_white_list={"elementwise_add"}):
        loss = model(inputs).mean()
    loss.backward()
    optimizer.step()
    optimizer.clear_grad(set_to_zero=False)
