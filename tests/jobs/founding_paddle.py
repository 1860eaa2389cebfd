"""Two transformers in Paddle, trained together with AdamW at a batch size of 1.

The report was of a GPU with 11 GiB. Cures: `freeze`, `sgd` or `shard`.
"""

import sys

import paddle
from paddle import nn


def transformer(depth):
    layers = (nn.TransformerEncoderLayer(1792, 14, 7168) for _ in range(depth))
    return nn.Sequential(nn.Embedding(8000, 1792), *layers)


paddle.set_device(sys.argv[1])
reader, ranker = transformer(10), transformer(9)
for parameter in ranker.parameters():
    parameter.stop_gradient = "freeze" in sys.argv
trained = [p for model in (reader, ranker) for p in model.parameters() if not p.stop_gradient]
kind = paddle.optimizer.SGD if "sgd" in sys.argv else paddle.optimizer.AdamW
optimizer = kind(1e-5, parameters=trained)
if "shard" in sys.argv:
    paddle.distributed.init_parallel_env()
    both = nn.LayerList([reader, ranker])
    paddle.distributed.sharding.group_sharded_parallel(
        both, optimizer, level="p_g_os", segment_size=32768
    )

for _ in range(2):
    tokens = paddle.randint(0, 8000, (1, 16))
    (reader(tokens) * ranker(tokens)).mean().backward()
    optimizer.step()
    optimizer.clear_grad()
