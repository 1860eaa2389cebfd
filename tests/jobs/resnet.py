"""ResNet-50 with data-loader workers, and cuDNN left on. Usage: resnet.py BATCH"""

import sys

import torch
import torchvision
from torch.utils.data import DataLoader

batch = int(sys.argv[1])
images = [(torch.zeros(3, 224, 224), 0)] * (2 * batch)
model = torchvision.models.resnet50().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

for inputs, labels in DataLoader(images, batch, num_workers=2, pin_memory=True):
    outputs = model(inputs.cuda(non_blocking=True))
    torch.nn.functional.cross_entropy(outputs, labels.cuda()).backward()
    optimizer.step()
    optimizer.zero_grad()
