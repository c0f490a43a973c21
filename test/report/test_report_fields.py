"""docs/report-fields.md names exactly the columns that sinks/tables/report_data.h declares.

A row's first cell gives the objects that it and the rows below it describe, and its second their fields."""

import re
import subprocess
from collections import Counter

from harness import BUILD, ROOT


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def named_fields(cell):
    for name, inside in re.findall(r"`([^`]+)`(?: \((.*?)\))?", cell):
        yield name.removesuffix("[]")
        yield from (f"{name}.{inner}" for inner in quoted(inside))


def objects_like(place, declared):
    pattern = re.escape(place.rstrip(".")).replace(r"\*", ".*")
    found = {owner for owner in (field.rpartition(".")[0] for field in declared) if re.fullmatch(pattern, owner)}
    assert found, f"the report has no object at {place}"
    return found


def described_fields(page, declared):
    owners = []
    for line in page.splitlines():
        if not line.startswith("| "):
            continue
        _, places, fields, meaning, _ = line.split("|")
        assert meaning.strip(), f"{fields} has no meaning"
        owners = [owner for place in quoted(places) for owner in objects_like(place, declared)] or owners
        yield from (f"{owner}.{field}" for owner in owners for field in named_fields(fields))


def test_the_reference_describes_each_declared_field_once_and_no_other():
    declared = subprocess.run([BUILD / "report/list_fields"], capture_output=True, text=True, check=True).stdout.split()
    described = Counter(described_fields((ROOT / "docs/report-fields.md").read_text(), declared))
    assert ".zones[].per_frame.total_ns.p50" in declared
    assert sorted(Counter(declared) - described) == [], "these are missing from the page"
    assert sorted(described - Counter(declared)) == [], "these are not declared, or are described twice"
