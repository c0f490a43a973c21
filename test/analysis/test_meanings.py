"""A name has a meaning only by its whole words. test/unit/meanings.c has many more spellings."""

import json

import pytest
from analysis.machine import NCCL, Machine, kinds, report


@pytest.mark.parametrize(
    ("zone", "kind"),
    [("nextBatch", "input_starved"), ("offload_batch", "gpu_idle"), ("compute target batch", "gpu_idle")],
)
def test_only_a_loader_starves_the_gpu(sandbox, zone, kind):
    machine = Machine()
    for _ in machine.frames(8):
        machine.work(zone, 8000)
        machine.kernel("solve", 3000)
    assert kinds(report(sandbox, machine)) == [kind]


@pytest.mark.parametrize(("kernel", "waits"), [(NCCL, True), ("occlusion_cull", False)])
def test_only_a_collectives_kernel_waits_for_other_ranks(sandbox, kernel, waits):
    for length in 3000, 6000:
        ranks = [Machine(rank) for rank in range(2)]
        for machine in ranks:
            for _ in machine.frames(8):
                machine.kernel(kernel, length)
                machine.sync()
        (sandbox.directory / f"{length}.json").write_text(json.dumps(report(sandbox, *ranks)))
    changes = json.loads(sandbox.zprof("diff", "--json", "3000.json", "6000.json").stdout)["changes"]
    assert [change["waits"] for change in changes if change["name"] == kernel] == [waits]
