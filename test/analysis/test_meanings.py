"""A name has a meaning only by its whole words. test/unit/meanings.c has many more spellings."""

import pytest
from analysis.machine import Machine, kinds, report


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
