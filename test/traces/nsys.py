"""Builds small SQLite exports in the form that Nsight Systems writes. Times are microseconds."""

import sqlite3
from collections import defaultdict

KIND = "CUPTI_ACTIVITY_KIND_"
NO_ID = 2**32 - 1
EPOCH_NS = 1_700_000_000 * 10**9
TIMES = ("start", "end", "timestamp")


def write_tables(path, tables):
    """`tables` has a list of dicts for each name. A table gets every column that one of its rows has."""
    with sqlite3.connect(path) as database:
        for table, rows in tables.items():
            columns = list({column: None for row in rows for column in row})
            database.execute(f"create table {table} ({', '.join(f'[{column}]' for column in columns)})")
            values = [[row.get(column) for column in columns] for row in rows]
            database.executemany(f"insert into {table} values ({', '.join('?' * len(columns))})", values)
    database.close()
    return path


class Export:
    def __init__(self, pid=100, epoch_ns=EPOCH_NS, schema=3):
        self.pid, self.correlation, self.strings = pid, 0, {}
        self.tables = defaultdict(list)
        self.add("TARGET_INFO_SESSION_START_TIME", utcEpochNs=epoch_ns)
        self.add("META_DATA_EXPORT" if schema == 3 else "EXPORT_META_DATA", name="EXPORT_SCHEMA_VERSION", value=schema)

    def add(self, table, **row):
        in_ns = {column: round(row[column] * 1000) for column in TIMES if row.get(column) is not None}
        self.tables[table].append(row | in_ns)

    def string(self, text):
        return self.strings.setdefault(text, len(self.strings))

    def thread(self, tid=None):
        return 1 << 48 | self.pid << 24 | (self.pid if tid is None else tid)

    def on_host(self, table, start, length, tid=None, **row):
        self.add(table, start=start, end=None if length is None else start + length, globalTid=self.thread(tid), **row)

    def on_stream(self, table, device=0, stream=7, **row):
        place = {"globalPid": self.thread(0), "deviceId": device, "contextId": device + 1, "streamId": stream}
        self.add(KIND + table, **{**place, "correlationId": self.correlation, **row})

    def nvtx(self, text, start, length=None, kind=59, **row):
        self.on_host("NVTX_EVENTS", start, length, eventType=kind, text=text, **row)

    def call(self, name, start, length=3, event_class=0, result=0):
        self.correlation += 1
        row = {"eventClass": event_class, "correlationId": self.correlation, "returnValue": result}
        self.on_host(KIND + "RUNTIME", start, length, nameId=self.string(name), **row)

    def kernel(self, name, start, length, **row):
        """It belongs to the latest call, as the next two do."""
        sizes = {"gridX": 64, "gridY": 1, "gridZ": 1, "blockX": 128, "blockY": 1, "blockZ": 1, "registersPerThread": 32}
        self.on_stream("KERNEL", start=start, end=start + length, demangledName=self.string(name), **sizes, **row)

    def copy(self, kind, start, length, size, **row):
        self.on_stream("MEMCPY", start=start, end=start + length, copyKind=kind, bytes=size, **row)

    def wait(self, start, length, stream=NO_ID, event=NO_ID):
        self.on_stream("SYNCHRONIZATION", stream=stream, start=start, end=start + length, syncType=0, eventId=event)

    def launch(self, name, at, start, length, **row):
        self.call("cudaLaunchKernel_v7000", at)
        self.kernel(name, start, length, **row)

    def step(self, begin, kernels=1, length=1000, **row):
        """Kernels that run back to back, and a wait for them. Returns its end."""
        end = begin + 20 + kernels * length
        self.nvtx("step", begin, end + 10 - begin)
        for index in range(kernels):
            self.launch(
                f"solve{index % 50}(float *)", begin + 5 + 4 * index, begin + 20 + index * length, length, **row
            )
        waited_from = begin + 6 + 4 * kernels
        self.call("cudaStreamSynchronize_v3020", waited_from, end + 5 - waited_from)
        self.wait(waited_from + 1, end + 3 - waited_from, stream=7)
        return end + 10

    def save(self, path):
        strings = [{"id": number, "value": text} for text, number in self.strings.items()]
        return write_tables(path, {"StringIds": strings or [{"id": 0, "value": ""}], **self.tables})


def repeat(path, times):
    """Lengthens an export: its events come again, later each time and with fresh correlations."""
    with sqlite3.connect(path) as database:
        names = [name for (name,) in database.execute("select name from sqlite_master where type = 'table'")]
        tables = [name for name in names if name.startswith((KIND, "NVTX_EVENTS", "MPI_"))]
        columns = {table: [row[1] for row in database.execute(f"pragma table_info({table})")] for table in tables}
        spans = " union all ".join(f"select start, end from {table}" for table in tables if "end" in columns[table])
        (period,) = database.execute(f"select max(end) - min(start) + 1000 from ({spans}) where end").fetchone()
        (ids,) = database.execute(f"select max(correlationId) from {KIND}RUNTIME").fetchone()
        steps = {"start": period, "end": period, "correlationId": ids}
        database.execute("pragma journal_mode = off")
        for table in tables:
            (count,) = database.execute(f"select max(rowid) from {table}").fetchone()
            shifted = ", ".join(f"[{name}] + {steps[name]} * ?1" if name in steps else name for name in columns[table])
            insert = f"insert into {table} select {shifted} from {table} where rowid <= {count or 0}"
            database.executemany(insert, [(turn,) for turn in range(1, times)])
    database.close()
