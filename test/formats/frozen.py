"""Whole reports, held still, so that a change to the analysis shows what it alters. After one that is meant:

    cd test && ZPROF_TEST_DATA=FOLDER ../build/venv/bin/python -m formats.frozen

The summary and the findings are kept in words. Every other field is kept as a checksum of all its values, so a new
field changes nothing, and nothing of others' traces is copied."""

import json
import subprocess
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

from harness import REAL_TRACES, Sandbox

HERE = Path(__file__).parent
FROZEN = HERE / "frozen.json"
RECORDINGS = {"version-2": ["gpu", "retired"], "sampled": ["threads", "python", "steps", "killed"]}


def gather(value, field, columns):
    if isinstance(value, dict) and not field.endswith(("metadata", "properties")):
        for key, item in value.items():
            gather(item, f"{field}.{key}".lstrip("."), columns)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            gather(item, field, columns)
    elif value is not None:
        columns[field].append(value)


def freeze(sandbox, path):
    report = json.loads(sandbox.zprof("report", "--json", path).stdout)
    columns, parts = defaultdict(list), defaultdict(list)
    gather(report, "", columns)
    for field, values in sorted(columns.items()):
        part, _, rest = field.partition(".")
        parts[part].append(f"{rest}={zlib.crc32(json.dumps(values, sort_keys=True).encode()) % 36**4:x}")
    findings = [f"{each['kind']} at {each['place']}: {each['message']}" for each in report["findings"]]
    return {"answer": [report["summary"]["message"], *findings], **{part: " ".join(parts[part]) for part in parts}}


def unpack(sandbox, name):
    """`name` is an archive and a recording in it, as "sampled/steps"."""
    archive, recording = name.split("/")
    subprocess.run(["tar", "-xf", HERE / f"{archive}.tar.xz", f"{recording}.zprof"], cwd=sandbox.directory, check=True)
    return f"{recording}.zprof"


def main():
    frozen = json.loads(FROZEN.read_text()) if FROZEN.exists() else {"recordings": {}, "real traces": {}}
    with tempfile.TemporaryDirectory() as directory:
        sandbox = Sandbox(Path(directory))
        for name in (f"{archive}/{each}" for archive, names in RECORDINGS.items() for each in names):
            frozen["recordings"][name] = freeze(sandbox, unpack(sandbox, name))
        if REAL_TRACES:
            for name in [*json.loads((REAL_TRACES / "expected.json").read_text()), "nccl-two-ranks"]:
                frozen["real traces"][name] = freeze(sandbox, REAL_TRACES / name)
    FROZEN.write_text(json.dumps(frozen, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
