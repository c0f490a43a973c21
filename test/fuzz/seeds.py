"""Records real programs, and packs each recording as an input of reader.c, and short traces as inputs of importer.c:
seeds.py READER_CORPUS IMPORTER_CORPUS"""

import gzip
import json
import struct
import sys
import tempfile
import zlib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from double import harness as double  # noqa: E402
from harness import HOSTS, LIBRARY, Sandbox  # noqa: E402
from pftrace.decoder import fields  # noqa: E402
from traces import kineto, nsys, rocm, xla  # noqa: E402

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


def uncompressed(pftrace):
    """No mutation would get past zlib's checksum."""
    return b"".join(zlib.decompress(fields(packet)[50][0]) for packet in fields(pftrace)[1])


def save_traces(sandbox, corpus, name):
    for ending in "json", "pftrace":
        sandbox.zprof("export", "trace.json.zprof", "-o", f"out.{ending}")
    (corpus / f"{name}.json").write_bytes((sandbox.directory / "out.json").read_bytes())
    (corpus / f"{name}.pftrace").write_bytes(uncompressed((sandbox.directory / "out.pftrace").read_bytes()))


if __name__ == "__main__":
    recordings, traces = map(Path, sys.argv[1:])
    for name, program in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as directory:
            sandbox = Sandbox(Path(directory))
            program(sandbox)
            (recordings / name).write_bytes(pack(sandbox.directory / "trace.json.zprof"))
            if name != "retired":
                save_traces(sandbox, traces, name)
    with tempfile.TemporaryDirectory() as directory:
        sandbox = Sandbox(Path(directory))
        sandbox.zprof("run", "-o", "trace.json", "--keep", "--", "sleep", "0.1")
        save_traces(sandbox, traces, "sampled")
    (traces / "pytorch").write_bytes(json.dumps(kineto.kineto_step(0) + kineto.kineto_step(1)).encode())
    (traces / "xla").write_bytes(gzip.decompress(xla.as_json(xla.planes())))
    (traces / "xplane").write_bytes(xla.as_xplane(xla.planes()))
    export = nsys.Export()
    export.step(10, kernels=2)
    for name, write in {"nsys": export.save, **rocm.FORMS}.items():
        (traces / name).unlink(missing_ok=True)
        write(traces / name)
