import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture
def sandbox(tmp_path):
    from harness import Sandbox

    return Sandbox(tmp_path)
