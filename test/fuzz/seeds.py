"""Records real programs, and packs each recording as an input of test/fuzz/reader.c: seeds.py CORPUS_DIRECTORY"""

import struct
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from double import harness as double  # noqa: E402
from harness import HOSTS, LIBRARY, Sandbox  # noqa: E402

BLOCK_BYTES = 32768
HEADER_BYTES = 120
MOST_RECORD_BYTES = 1500  # short inputs fuzz faster


def short_block(data):
    size = min(struct.unpack_from("<I", data, 4)[0], MOST_RECORD_BYTES)
    return data[:4] + struct.pack("<I", size) + data[8 : HEADER_BYTES + size]


def pack(recording):
    pieces = []
    for path in sorted(recording.iterdir()):
        data = path.read_bytes()
        if path.name.startswith("ring"):
            blocks = [data[start : start + BLOCK_BYTES] for start in range(0, len(data), BLOCK_BYTES)]
            pieces += [b"r" + short_block(block) for block in blocks if any(block[:4])][:2]
        elif path.name.startswith("segment"):
            pieces += [b"g" + short_block(data)] if data else []
        else:
            pieces.append(path.name[0].encode() + (data if path.name == "checkpoint" else data.rstrip(b"\0")))
    return b"".join(b"\nFILE" + piece for piece in pieces)


def on_double(scenario):
    def run(sandbox):
        output = sandbox.directory / "trace.json"
        settings = {"LD_PRELOAD": str(LIBRARY), "ZPROF_OUTPUT": str(output), "ZPROF_KEEP": "1"}
        double.run("static", scenario, env=settings)

    return run


PROGRAMS = {
    "abi": lambda sandbox: sandbox.run(HOSTS / "abi", "everything", ZPROF_KEEP=1, ZPROF_WARMUP=1),
    "windows": lambda sandbox: sandbox.run(HOSTS / "abi", "windows", ZPROF_KEEP=1, ZPROF_CAPTURE="api"),
    "retired": lambda sandbox: sandbox.run(HOSTS / "abi", "busy", 2, 400000, ZPROF_KEEP=1, ZPROF_MAX_SIZE="1M"),
    "nvtx": lambda sandbox: sandbox.run(HOSTS / "nvtx", "domains", ZPROF_KEEP=1, ZPROF_FRAME="frame"),
    "gpu": on_double("basic"),
    "gpu-memory": on_double("memory"),
}

if __name__ == "__main__":
    for name, program in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as directory:
            program(Sandbox(Path(directory)))
            (Path(sys.argv[1]) / name).write_bytes(pack(Path(directory) / "trace.json.zprof"))
