"""One run on GPU 1, in each of the forms that ROCm's profilers write. Times are microseconds."""

import json

from traces.nsys import write_tables
from traces.perfetto_sdk import Writer

PID, GPU, ORIGIN_NS, KERNEL = 510, 1, 5 * 10**13, "stencil(float*, int)"
COPY = "MEMORY_COPY_DEVICE_TO_HOST"
STEP = [  # with the event whose id it shares
    ("marker_api", "step", 0, 4900, 0),
    ("hip_api", "hipLaunchKernel", 10, 10, 1),
    ("kernel_dispatch", KERNEL, 30, 4000, 1),
    ("hip_api", "hipMemcpy", 30, 4170, 3),
    ("memory_copy", COPY, 4050, 100, 3),
]
EVENTS = [
    (kind, name, 5000 * step + begin, length, 10 * step + number + 1)
    for step in range(3)
    for kind, name, begin, length, number in STEP
]


def times_of(begin, length):
    return ORIGIN_NS + 1000 * begin, ORIGIN_NS + 1000 * (begin + length)


def as_rocprofv3_json(path):
    operations = ["roctxThreadRangeA", "hipLaunchKernel", "hipMemcpy", COPY]
    records, messages = {}, []
    for kind, name, begin, length, number in EVENTS:
        start, end = times_of(begin, length)
        record = {"kind": 1, "operation": operations.index(name) if name in operations else 0, "thread_id": PID}
        record |= {"start_timestamp": start, "end_timestamp": end, "correlation_id": {"internal": number}}
        if kind == "kernel_dispatch":
            sizes = {"grid_size": {"x": 1024, "y": 1, "z": 1}, "workgroup_size": {"x": 256, "y": 1, "z": 1}}
            record["dispatch_info"] = {"agent_id": {"handle": 41}, "queue_id": {"handle": 1}, "kernel_id": 8, **sizes}
        elif kind == "memory_copy":
            record |= {"src_agent_id": {"handle": 41}, "dst_agent_id": {"handle": 40}, "bytes": 4096}
        elif kind == "marker_api":
            messages.append({"key": number, "value": name})
        records.setdefault(kind, []).append(record)
    process = {
        "buffer_records": records,
        "callback_records": {"counter_collection": [{"records": [1, 2]}]},
        "metadata": {"pid": PID, "command": ["./solver", "--key=hush"], "node": {"hostname": "node"}},
        "agents": [
            {"id": {"handle": 40}, "type": 1},
            {"id": {"handle": 41}, "type": 2, "gpu_index": GPU, "product_name": "MI300X", "hive_id": 2**64 - 1},
        ],
        "strings": {"buffer_records": [{"operations": []}, {"operations": operations}], "marker_api": messages},
        "kernel_symbols": [{"kernel_id": 8, "kernel_name": "_Z7stencilPfi.kd"}],
    }
    path.write_text(json.dumps({"rocprofiler-sdk-tool": [process]}))


def as_rocpd(path):
    tables = {
        "rocpd_info_node": [{"id": 1, "guid": "g", "hostname": "node"}],
        "rocpd_info_process": [{"pid": PID, "nid": 1, "guid": "g", "command": "./solver --key=hush"}],
        "rocpd_info_agent": [{"type": "GPU", "type_index": GPU, "product_name": "MI300X"}],
    }
    for kind, name, begin, length, number in EVENTS:
        start, end = times_of(begin, length)
        table, row = "regions", {"pid": PID, "tid": PID, "start": start, "end": end, "stack_id": number, "name": name}
        if kind == "kernel_dispatch":
            table, row = "kernels", row | {"agent_type_index": GPU, "queue_id": 1, "grid_x": 1024, "workgroup_x": 256}
        elif kind == "memory_copy":
            table, row = "memory_copies", row | {"size": 4096, "src_agent_type_index": GPU, "dst_agent_type_index": 0}
        elif kind == "marker_api":
            row |= {"name": "roctxThreadRangeA", "extdata": json.dumps({"message": name})}
        tables.setdefault(table, []).append(row)
    write_tables(path, tables)


def as_pftrace(path):
    packets = []
    writer = Writer(packets, 1, PID, PID, ORIGIN_NS)
    writer.track(77, 'STREAM [" 0 "] ')
    on_gpu = {
        "kernel_dispatch": {"track": 77, "agent": f"GPU-{GPU}", "queue": 0, "grid_size": 1024, "workgroup_size": 256},
        "memory_copy": {"track": 77, "src_agent": f"GPU-{GPU}", "dst_agent": "CPU-0", "copy_bytes": 4096},
    }
    for kind, name, begin, length, number in sorted(EVENTS):
        name = name + " [clone .kd]" * (kind == "kernel_dispatch")
        writer.slice(name, begin, length, category=kind, corr_id=number, tid=PID, **on_gpu.get(kind, {}))
    path.write_bytes(b"".join(packets))


def as_rocprof_json(path):
    sections = {"marker_api": 0, "memory_copy": 1, "hip_api": 2, "kernel_dispatch": 6 + GPU}
    events = [{}, {"ph": "M", "name": "process_name", "pid": 2, "args": {"name": "CPU HIP API"}}]
    for kind, name, begin, length, _ in EVENTS:
        start, end = times_of(begin, length)
        name = "CopyDeviceToHost" if name == COPY else name
        arguments = {"BeginNs": start, "EndNs": end, "Name": name, "pid": PID, "tid": PID}
        arguments |= {} if kind.endswith("_api") else {"dev-id": GPU, "queue-id": 0, "stream-id": 0}
        event = {"ph": "X", "name": name, "pid": sections[kind], "tid": 0, "ts": str(start // 1000), "dur": str(length)}
        events.append(event | {"args": {key: str(value) for key, value in arguments.items()}})
    path.write_text(json.dumps({"traceEvents": events}))


FORMS = {
    "results.json": as_rocprof_json,
    "1_results.json": as_rocprofv3_json,
    "1_results.db": as_rocpd,
    "1_results.pftrace": as_pftrace,
}
