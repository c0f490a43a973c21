"""What real training does, all at once: expandable segments, forked DataLoader workers, a CUDA graph, and
torch.profiler for a part of the run. The ranges "before", "during" and "after" hold the same steps."""

import json
import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import torch
from on_device import DEVICE, ON_GPU, nvtx, profiler, synchronize

STEPS, BATCH, WIDTH = 4, 64, 256


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS * BATCH

    def __getitem__(self, index):
        with nvtx.range("load row"):
            return torch.full((WIDTH,), index / len(self))


model = torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, 1)).to(DEVICE)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
batch = torch.zeros(BATCH, WIDTH, device=DEVICE)


def train():
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)


def capture():
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            train()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        train()
    return graph.replay


def epoch(name):
    loader = torch.utils.data.DataLoader(Rows(), BATCH, num_workers=2, multiprocessing_context="fork")
    with nvtx.range(name):
        for rows in loader:
            batch.copy_(rows)
            step()
        synchronize()


step = capture() if ON_GPU else train
epoch("before")
with profiler() as theirs:
    epoch("during")
theirs.export_chrome_trace("torch.json")
epoch("after")
print(json.dumps({"steps": STEPS, "rows": 3 * len(Rows()), "pid": os.getpid()}))
