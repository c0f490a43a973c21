"""The reports of sampled recordings and of real traces are as frozen.py left them.

sampled.tar.xz has recordings of version 2, of programs on the CPU: threads that wait, a Python script, a loop of steps
that is partly retired, and a job that was killed."""

import json

import pytest
from formats.frozen import FROZEN, freeze, unpack
from harness import REAL_TRACES

THEN = json.loads(FROZEN.read_text())


def check(now, then):
    assert now["answer"] == then["answer"]
    changed = [
        f"{part}.{field.split('=')[0]}"
        for part, fields in then.items()
        if part != "answer"
        for field in set(fields.split()) - set(now.get(part, "").split())
    ]
    assert sorted(changed) == []


@pytest.mark.parametrize("name", THEN["recordings"])
def test_a_recording(sandbox, name):
    check(freeze(sandbox, unpack(sandbox, name)), THEN["recordings"][name])


@pytest.mark.skipif(not REAL_TRACES, reason="ZPROF_TEST_DATA names no folder of real traces")
@pytest.mark.parametrize("name", THEN["real traces"])
def test_a_real_trace(sandbox, name):
    check(freeze(sandbox, REAL_TRACES / name), THEN["real traces"][name])
