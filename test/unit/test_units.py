"""Runs the CMocka units, and the library and the command, under the sanitizers."""

import subprocess

import pytest
from harness import BUILD, FIXED_ADDRESSES, HOSTS


@pytest.mark.parametrize(
    "unit",
    [
        "address/unit/" + name
        for name in ("checkpoints", "containers", "quotas", "meanings", "settings", "timebase", "round_trip")
    ]
    + ["thread/unit/ring_threads"],
)
def test_unit(sandbox, unit):
    result = sandbox.run(*FIXED_ADDRESSES, BUILD / unit, LD_PRELOAD=None, ASAN_OPTIONS="detect_leaks=1")
    assert "PASSED" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        ["abi", "everything"],
        ["abi", "named", "\x01" * 9000, "物" * 5000, ""],
        ["abi", "nested", "3000"],
        ["abi", "windows"],
        ["abi", "busy", "2", "50000"],
        ["nvtx", "forms"],
        ["nvtx", "domains"],
        ["processes", "forks_in_zone"],
    ],
    ids=lambda command: command[1],
)
def test_the_sanitized_library_and_command(sandbox, command):
    runtime = subprocess.run(["cc", "-print-file-name=libasan.so"], capture_output=True, text=True).stdout.strip()
    preload = f"LD_PRELOAD={runtime}:{BUILD}/address/libzprof.so"
    settings = {"OVPHYSX_PROFILER": "trace,report", "ZPROF_KEEP": 1, "ZPROF_MAX_SIZE": "1M", "LD_PRELOAD": None}
    sandbox.run(*FIXED_ADDRESSES, "env", preload, HOSTS / command[0], *command[1:], **settings)
    zprof = [*FIXED_ADDRESSES, BUILD / "address/zprof"]
    sandbox.run(*zprof, "export", "trace.json.zprof", "-o", "again.json", LD_PRELOAD=None)
    again, first = (set((sandbox.directory / name).read_text().split(",\n")) for name in ("again.json", "trace.json"))
    assert again == first
    for source in ("trace.json.zprof", "trace.json"):
        assert sandbox.run(*zprof, "report", source, LD_PRELOAD=None).stdout
