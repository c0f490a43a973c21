"""Trains one of two small models, as the argument says, and prints the median step's time."""

import json
import statistics
import sys
import time

import torch
from on_device import DEVICE, ON_GPU, synchronize
from torch import nn

WIDTH, TOKENS, IMAGES, STEPS = (1024, 8192, 64, 40) if ON_GPU else (32, 16, 1, 6)
model_name, *fixes = sys.argv[1].split("+")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(WIDTH))
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, tokens):
        normed = tokens * torch.rsqrt(tokens.pow(2).mean(-1, keepdim=True) + 1e-6) * self.scale
        gate, value = self.up(normed).chunk(2, -1)
        return tokens + self.down(gate * torch.sigmoid(gate) * value)


if model_name == "blocks":
    model, batch = nn.Sequential(*(Block() for _ in range(6))), torch.randn(TOKENS, WIDTH)
else:
    model, batch = nn.Sequential(*(nn.Conv2d(64, 64, 3, padding=1) for _ in range(8))), torch.randn(IMAGES, 64, 96, 96)
layout = {"memory_format": torch.channels_last} if "channels_last" in fixes else {}
model, batch = model.to(DEVICE, **layout), batch.to(DEVICE, **layout)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
if "compiled" in fixes:
    model = torch.compile(model, backend="inductor" if ON_GPU else "aot_eager")

lengths = []
for _ in range(STEPS):
    began = time.perf_counter_ns()
    optimizer.zero_grad()
    with torch.autocast(DEVICE, torch.bfloat16, enabled="half" in fixes):
        loss = model(batch).mean()
    loss.backward()
    optimizer.step()
    synchronize()
    lengths.append(time.perf_counter_ns() - began)
print(json.dumps({"step_ns": statistics.median(lengths[2:]), "flops": 6 * 6 * TOKENS * 3 * WIDTH**2}))
