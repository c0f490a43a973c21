"""The CUPTI and the NCCL that come with pip's PyTorch."""

import json
from pathlib import Path

from cuda.support import run
from harness import CUDA_LIB, ROOT
from real.environments import python


def wheel_library(name):
    (path,) = Path(python("torch")).parents[1].glob(f"lib/python3*/site-packages/nvidia/*/lib/{name}")
    return path


def test_a_cupti_that_finds_no_driver_takes_down_neither_doctor_nor_the_program(sandbox):
    cupti = wheel_library("libcupti.so.13")
    assert str(cupti) in sandbox.zprof("doctor", ZPROF_CUPTI=cupti).stdout
    result = run(sandbox, "shared13 basic", ZPROF_CUPTI=cupti)
    assert str(cupti) in result.stderr and sandbox.trace().counts()["step"] == 5


def test_nccl_gives_its_sizes(sandbox):
    script = [
        python("torch"),
        ROOT / "test/gpu/with_nccl.py",
        wheel_library("libnccl.so.2"),
        CUDA_LIB / "libcudart.so.13",
    ]
    flags = ["--auto", "off", "--report", "report.json"]
    printed = json.loads(sandbox.zprof("run", *flags, "--", *script, GPU_REHEARSAL=1).stdout)
    rows = json.loads((sandbox.directory / "report.json").read_text())["collectives"]
    assert [(row["calls"], row["bytes"]) for row in rows] == [(printed["calls"], printed["bytes"])] * 2
