"""NVTX calls of programs that know nothing of zprof."""

import sys
from decimal import Decimal

import pytest
from harness import HOSTS, LIBRARY

NVTX = HOSTS / "nvtx"
LIBRARY_ZONES = {"library constructor": 1, "library destructor": 1}


def test_every_form_of_the_core_module(sandbox):
    sandbox.run(NVTX, "forms")
    trace = sandbox.trace()
    assert trace.zone("from library")["path"] == ("narrow", "wide é 漢 🚀 \ufffd", "rich", "from library")
    assert trace.zone("rich")["args"] == {"color": "#00ff7f", "category": "physics", "payload": -5}
    assert [mark["name"] for mark in trace.select("i")] == ["mark a", "mark w", "rich", "(unnamed)"]
    assert trace.select("i", "rich")[0]["args"] == {"color": "#00ff7f", "category": 8, "payload": Decimal("0.1")}
    assert [event["name"] for event in trace.select("e")] == ["range a", "range w", "rich"]
    assert trace.select("b", "rich")[0]["args"]["payload"] == 2**64 - 1
    assert list(trace.thread_names().values()) == ["haupt-ü"]
    assert trace.other["unmatched_ends"] == 1


def test_domains_keep_their_own_levels_and_may_cross(sandbox):
    sandbox.run(NVTX, "domains")
    trace = sandbox.trace()
    assert trace.counts() == {"solve": 1, "frame": 2, "default": 1, **LIBRARY_ZONES}
    solve, (_, outer_frame) = trace.zone("solve"), trace.zones("frame")
    assert solve["args"] == {"domain": "solver", "category": "contact", "crosses on thread": outer_frame["tid"]}
    assert solve["begin"] < outer_frame["begin"] < solve["end"] < outer_frame["end"]
    assert trace.thread_names()[solve["tid"]] == "as a resource (crossing zones)"
    assert trace.select("i", "drawn")[0]["args"] == {"domain": "render", "category": 1}
    assert trace.select("b", "frame")[0]["args"] == {"domain": "render"}


def test_constructors_destructors_and_a_cleared_environment(sandbox):
    sandbox.run(NVTX, "cleared_environment")
    assert sandbox.trace().counts() == {"after clearenv": 1, **LIBRARY_ZONES}


def test_another_tools_injection_is_left_alone(sandbox):
    result = sandbox.run("sh", "-c", "echo $NVTX_INJECTION64_PATH", NVTX_INJECTION64_PATH="/other/tool.so")
    assert result.stdout == "/other/tool.so\n"
    assert "NVTX ranges go to /other/tool.so and not to zprof" in result.stderr


def test_pythons_nvtx_package_annotates_every_function(sandbox):
    (sandbox.directory / "script.py").write_text("def leaf(): pass\nfor _ in range(25): leaf()\n")
    sandbox.run(sys.executable, "-m", "nvtx", "script.py")
    leaves = [zone for zone in sandbox.trace().zones() if zone["name"].endswith("(leaf)")]
    assert len(leaves) == 25
    assert leaves[0]["args"]["domain"] == "nvtx.py"


def test_nccl_and_cublas(sandbox):
    if sandbox.run(HOSTS / "nvidia_libraries", status=None, CUBLAS_NVTX_LEVEL=1).returncode == 77:
        pytest.skip("NCCL and cuBLAS 13 are not installed")
    found = sorted((zone["args"]["domain"], zone["name"]) for zone in sandbox.trace().zones())
    assert found == sorted([("NCCL", "ncclGroupStart"), ("NCCL", "ncclGroupEnd"), ("cuBLAS", "cublasCreate_v2")] * 3)


def test_ovphysx_keeps_its_own_file_and_zprof_takes_another_name(sandbox):
    settings = {"LD_PRELOAD": f"{LIBRARY}:{HOSTS}/libovphysx.so", "OVPHYSX_PROFILER_OUTPUT": "both.json"}
    result = sandbox.run(HOSTS / "abi", "flushed_and_more", ZPROF_OUTPUT=None, **settings)
    ours, theirs = sandbox.files()
    assert (theirs, (sandbox.directory / theirs).read_text()) == ("both.json", "[]")
    assert sandbox.trace(ours).counts() == {"early": 1, "late": 1}
    assert "OVPHYSX_PROFILER=nvtx ZPROF_BACKEND=trace" in result.stderr

    sandbox.run(
        HOSTS / "abi", "flushed_and_more", ZPROF_OUTPUT=None, OVPHYSX_PROFILER="nvtx", ZPROF_BACKEND="trace", **settings
    )
    assert sandbox.trace("both.json").counts() == {"early": 1, "late": 1}
