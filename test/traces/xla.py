"""A short profile in the two forms that XLA saves."""

import gzip
import json

KERNEL = "regs:16 static_shared:0 dynamic_shared:8 grid:64,1,1 block:128,1,1 occ_pct:50"
COPY = "kind_src:pageable kind_dst:device size:4096 dest:0 async:1"


def planes(launch="gemm", length=400):
    """Events are (name, microseconds, length, arguments), by plane and line."""
    lines = {name: [] for name in ("python", "Host Threads/7", "Stream #13(Compute)", "XLA Ops")}
    for step in range(3):
        at, kernel, copy = 100 + step * 2000, {"correlation_id": 2 * step + 1}, {"correlation_id": 2 * step + 2}
        lines["python"] += [("$profiler.py:1 __enter__", at - 5, 8, {}), ("train", at, 1900, {"step_num": step})]
        lines["python"].append(("PjitFunction(update)", at + 10, length, {}))
        lines["Host Threads/7"] += [(launch, at + 20, 20, kernel), ("MemcpyH2D", at + 50, 9, copy)]
        lines["Stream #13(Compute)"].append(("gemm", at + 60, 800, {**kernel, "kernel_details": KERNEL}))
        lines["Stream #13(Compute)"].append(("MemcpyH2D", at + 900, 10, {**copy, "memcpy_details": COPY}))
        lines["XLA Ops"].append(("gemm", at + 60, 800, {}))
    named = list(lines.items())
    return {"/device:GPU:2": dict(named[2:]), "/host:CPU": dict(named[:2])}


def as_json(profile, **options):
    """With its names last, and numbers in quotes as XLA writes them."""
    events, names = [], []
    for pid, (plane, lines) in zip((3, 701), profile.items(), strict=True):
        names.append({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": plane}})
        for tid, (line, items) in enumerate(lines.items(), 2**31):
            names.append({"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": line}})
            for name, ts, dur, arguments in items:
                texts = {key: str(value) for key, value in arguments.items()}
                events.append({"ph": "X", "pid": pid, "tid": tid, "ts": ts, "dur": dur, "name": name, "args": texts})
    return gzip.compress(json.dumps({"traceEvents": [*events, *names, {}]}, **options).encode())


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def as_xplane(profile):
    space = b""
    for plane, lines in profile.items():
        ids, message = {}, field(2, plane)
        for tid, (line, items) in enumerate(lines.items(), 1):
            events = b""
            for name, ts, dur, arguments in items:
                event = field(1, ids.setdefault(name, len(ids) + 1)) + field(2, ts * 10**6) + field(3, dur * 10**6)
                for key, value in arguments.items():
                    stat = field(1, ids.setdefault(key, len(ids) + 1))
                    event += field(4, stat + field(4 if isinstance(value, int) else 5, value))
                events += field(4, event)
            message += field(3, field(1, tid) + field(2, line) + events)
        entries = [field(1, number) + field(2, field(1, number) + field(2, name)) for name, number in ids.items()]
        space += field(1, message + b"".join(field(4, entry) + field(5, entry) for entry in entries))
    return space
