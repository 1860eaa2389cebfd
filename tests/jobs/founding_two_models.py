"""Two transformers, trained together with AdamW at a batch size of 1. Cures: `freeze` or `sgd`.

A reconstruction: the report, of a Paddle job on 11 GiB, never found its cause.
"""

import sys

import torch
from torch import nn


def transformer(depth):
    layers = (nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True) for _ in range(depth))
    return nn.Sequential(nn.Embedding(40000, 1024), *layers)


with torch.device("cuda"):
    reader, ranker = transformer(28), transformer(26)
ranker.requires_grad_("freeze" not in sys.argv)
trained = [p for model in (reader, ranker) for p in model.parameters() if p.requires_grad]
optimizer = (torch.optim.SGD if "sgd" in sys.argv else torch.optim.AdamW)(trained, lr=1e-5)

for _ in range(3):
    tokens = torch.randint(40000, (1, 128), device="cuda")
    (reader(tokens) * ranker(tokens)).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
