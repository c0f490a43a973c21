import resource
import subprocess

import pytest
from cli.cli_support import report_of
from harness import BUILD


def start_writer(sandbox, *arguments):
    return subprocess.Popen(
        [BUILD / "traces/store_writer", *map(str, arguments)],
        cwd=sandbox.directory,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (8, 8)),
    )


@pytest.mark.parametrize("ending", ["running", "died", "exited"])
def test_many_recordings_are_readable_however_their_writer_ends(sandbox, ending):
    with start_writer(sandbox, 20, 10, 0) as writer:
        assert writer.stdout.readline() == b"0\n"
        if ending == "died":
            writer.kill()
        if ending != "running":
            writer.communicate()
        report = report_of(sandbox, ".")
    assert [process["ending"] for process in report["processes"]] == [ending] * 20
    (zone,) = report["zones"]
    assert zone["calls"] == 20 * 2 * 10
    assert zone["total_ns"] == pytest.approx(20 * 1e9, rel=1e-3)


def test_segments_are_offered_for_retiring_past_the_limit(sandbox):
    with start_writer(sandbox, 1, 100_000, 1 << 20) as writer:
        first_wanted = int(writer.communicate()[0])
    segments = sorted((sandbox.directory / "0.zprof").glob("segment-*"))
    assert 0 < sum(segment.stat().st_size for segment in segments[first_wanted:]) <= 1 << 20
    assert first_wanted > 0
    assert report_of(sandbox, "0.zprof")["zones"][0]["calls"] == 200_000
