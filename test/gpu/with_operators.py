"""A few steps of training that nobody annotated."""

import json

import torch
from on_device import DEVICE, synchronize

STEPS = 5


def upload(batch):
    return batch.to(DEVICE)


model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 64)).to(DEVICE)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(STEPS):
    optimizer.zero_grad()
    model(upload(torch.ones(128, 256))).square().mean().backward()
    optimizer.step()
synchronize()
print(json.dumps({"steps": STEPS}))
