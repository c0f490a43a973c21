from harness import BUILD


def test_reader_units(sandbox):
    assert "PASSED" in sandbox.run(BUILD / "reader/units", LD_PRELOAD=None).stderr
