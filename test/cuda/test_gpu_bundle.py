"""What the GPU bundle leaves must fit through whatever brings it back from the machine."""

import random
import tarfile

from gpu.run import PACKED_BYTES, archive


def test_the_archive_is_limited_by_its_packed_size_and_keeps_the_small_files(tmp_path):
    work, limit = tmp_path / "work", 1 << 20
    work.mkdir()
    for index in range(8):
        (work / f"noise{index}").write_bytes(random.Random(index).randbytes(300_000 + index))
    (work / "stdout").write_text("the reason for a failure")
    (work / "zeroes").write_bytes(bytes(2 * limit))
    left_out = archive(work, tmp_path, limit)
    assert (tmp_path / "logs.tar.gz").stat().st_size <= limit and PACKED_BYTES < 12 << 20
    with tarfile.open(tmp_path / "logs.tar.gz") as logs:
        assert logs.getnames() == ["stdout", "noise0", "noise1", "noise2", "zeroes"]
    assert left_out == [f"noise{index}" for index in range(3, 8)]
