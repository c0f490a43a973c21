"""The profiles of JAX and TensorFlow, as JSON and as .xplane.pb."""

import pytest
from cli.cli_support import refusal, report_of, zone_field
from traces.xla import as_json, as_xplane, planes


def save(sandbox, name, content):
    path = sandbox.directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize("launch", ["gemm", "hipModuleLaunchKernel"])
@pytest.mark.parametrize(("name", "encode"), [("a.trace.json.gz", as_json), ("a.xplane.pb", as_xplane)])
def test_streams_are_gpu_work_and_steps_are_frames(sandbox, name, encode, launch):
    save(sandbox, name, encode(planes(launch)))
    report = report_of(sandbox, name)
    gpu_ns = {path: ns for path, ns in zone_field(report, "gpu_ns").items() if "$" not in path}
    assert gpu_ns == {"train": 2_430_000, "train/PjitFunction(update)": 2_430_000}
    per_frame = report["frames"]["per_frame"]
    assert [per_frame[key] for key in ("frames", "launches", "copy_bytes")] == [3, 1, 4096]
    assert [(kernel["name"], kernel["calls"]) for kernel in report["kernels"]] == [("gemm", 3)]
    assert [(site["direction"], site["pageable_bytes"]) for site in report["memcpy_sites"]] == [("HtoD", 12288)]
    assert [device["id"] for device in report["devices"]] == [2]


@pytest.mark.parametrize("callback", ["cuLaunchHostFunc", "hipLaunchHostFunc", "cuStreamAddCallback"])
def test_a_host_callback_is_no_launch(sandbox, callback):
    save(sandbox, "a.trace.json.gz", as_json(planes(callback)))
    report = report_of(sandbox, "a.trace.json.gz")
    assert report["frames"]["launches"] == 0 and callback in [call["name"] for call in report["api"]]


def test_a_log_folder_gives_its_newest_run_once(sandbox):
    older, newer = "logs/plugins/profile/2025_01_31_23_59_59", "logs/plugins/profile/2025_02_01_00_00_01"
    save(sandbox, f"{older}/a.xplane.pb", as_xplane(planes(length=100)))
    save(sandbox, f"{newer}/a.xplane.pb", as_xplane(planes()))
    save(sandbox, f"{newer}/a.trace.json.gz", as_json(planes()))
    save(sandbox, f"{newer}/perfetto_trace.json.gz", as_json(planes(), indent=1))
    save(sandbox, f"{newer}/b.trace.json.gz", as_json(planes(length=500)))
    for folder, ns in [("logs", 2_700_000), ("logs/plugins/profile", 2_700_000), (newer, 2_700_000), (older, 300_000)]:
        assert zone_field(report_of(sandbox, folder), "total_ns")["train/PjitFunction(update)"] == ns
    assert report_of(sandbox, "logs", newer)["frames"]["count"] == report_of(sandbox, newer)["frames"]["count"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (b"text", "in no format"), (as_xplane(planes())[:-3], "XLA profile is damaged or cut short")],
    ids=["empty", "text", "cut"],
)
def test_a_bad_xplane_gets_one_line(sandbox, content, cause):
    save(sandbox, "a.xplane.pb", content)
    assert cause in refusal(sandbox, "report", "a.xplane.pb")
