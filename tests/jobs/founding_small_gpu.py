"""A speech model's attention under mp.spawn, on 2 GiB. Usage: founding_small_gpu.py BATCH"""

import sys

import torch
from torch import nn


class RelativeAttention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.project = nn.Linear(width, 3 * width)

    def forward(self, frames):
        query, key, value = self.project(frames).chunk(3, -1)
        weights = (query @ key.transpose(1, 2)).softmax(-1)
        shifted = nn.functional.pad(weights, (0, 1))[..., 1:]
        return frames + shifted @ value


def train(rank, batch):
    torch.cuda.set_device(rank)
    model = nn.Sequential(*(RelativeAttention(192) for _ in range(40))).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        model(torch.randn(batch, 338, 192, device="cuda")).mean().backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    torch.multiprocessing.spawn(train, (int(sys.argv[1]),))
