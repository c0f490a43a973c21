"""What a blocked thread waits for, and who can end that. The checks are in targets.c."""

import pytest
from harness import BUILD


@pytest.mark.parametrize("way", ["time_limits", "locks", "children", "pipes", "sets", "tcp", "unix_sockets", "udp"])
def test_a_wait_is_read_from_outside(sandbox, way):
    sandbox.run(BUILD / "sampling/targets", way, LD_PRELOAD=None)
