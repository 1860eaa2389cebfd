"""Trains with DistributedDataParallel under torchrun. Usage: ddp.py BACKEND [FAULT]

FAULT is `big` (the last rank's batch), `gpu0` (every rank makes a tensor before it has chosen its
GPU), `raise` or `kill` (the last rank, in its second step).
"""

import os
import signal
import sys

import torch
from torch import distributed, nn

fault = sys.argv[2] if len(sys.argv) > 2 else ""
is_last = int(os.environ["RANK"]) == int(os.environ["WORLD_SIZE"]) - 1
if fault == "gpu0":
    table = torch.zeros(200 << 20, dtype=torch.uint8, device="cuda")
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
distributed.init_process_group(sys.argv[1])

model = nn.Sequential(nn.Linear(1024, 2048), nn.ReLU(), nn.Linear(2048, 10)).cuda()
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters())
for step in range(3):
    if is_last and step == 1 and fault == "raise":
        raise ValueError("a bad sample")
    if is_last and step == 1 and fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    batch = 60000 if is_last and fault == "big" else 18000
    loss = model(torch.empty(batch, 1024, device="cuda")).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

total = torch.tensor([distributed.get_rank() + 1]).cuda()
distributed.all_reduce(total)
sys.stdout.write(f"sum of ranks {total.item()}\n")
distributed.destroy_process_group()
# Now and then gloo's threads abort the process while the interpreter shuts down.
sys.stdout.flush()
os._exit(0)
