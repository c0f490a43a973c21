"""What depends on CPython's internals, on each version."""

import pytest
from auto.collector_checks import assert_collections_are_zones
from python.task_checks import assert_tasks_keep_their_times
from real.environments import python
from sites.python_program import assert_python_lines_are_named

pytestmark = pytest.mark.parametrize("version", [f"python-3.{minor}" for minor in range(9, 16)])


def test_collections_are_zones(sandbox, version):
    assert_collections_are_zones(sandbox, python(version), "-X", "dev")


@pytest.mark.parametrize("form", ["zone", "section"])
def test_concurrent_tasks_keep_their_own_times(sandbox, version, form):
    assert_tasks_keep_their_times(sandbox, python(version), form)


def test_call_sites_name_the_python_line(sandbox, version):
    assert_python_lines_are_named(sandbox, python(version))
