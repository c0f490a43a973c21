"""Builds .pftrace files as Perfetto's SDK writes them."""

from traces.xla import field

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
PROCESS_TRACK, THREAD_TRACK = 0x8D87 << 48, 0x8D88 << 48
BOOT_CLOCK, INCREMENTAL_CLOCK = 6, 64


def message(fields):
    """From a dict by field number. A value that is a dict is a message, and a list repeats the field."""
    pairs = [(number, item) for number, value in fields.items() for item in (value if type(value) is list else [value])]
    return b"".join(field(number, message(item) if type(item) is dict else item) for number, item in pairs)


class Writer:
    """One thread's sequence of packets, which it adds to a list that several may share."""

    def __init__(self, packets, sequence, pid, tid, origin_ns=10**12):
        self.packets, self.sequence, self.names, self.last_us, self.origin_ns = packets, sequence, {}, 0, origin_ns
        clocks = [{1: BOOT_CLOCK, 2: origin_ns}, {1: INCREMENTAL_CLOCK, 2: 0, 3: 1, 4: 1000}]
        self.add({13: 1, 59: {58: INCREMENTAL_CLOCK, 11: {11: THREAD_TRACK + tid}}, 6: {1: clocks}})
        self.add({60: {1: THREAD_TRACK + tid, 5: PROCESS_TRACK, 4: {1: pid, 2: tid}}})
        self.add({60: {1: PROCESS_TRACK, 3: {1: pid, 6: "solver"}}})

    def add(self, fields):
        self.packets.append(message({1: {3: 0, 10: self.sequence, **fields}}))

    def track(self, uuid, name, is_counter=False):
        self.add({60: {1: uuid, 5: PROCESS_TRACK, 2: name, **({8: {}} if is_counter else {})}})

    def event(self, kind, us, name=None, track=None, category="app", value=None, **arguments):
        """Its time is a step from the last, unless that would be backwards."""
        event, packet = {9: kind}, {8: us - self.last_us}
        if us < self.last_us:
            packet = {8: self.origin_ns + 1000 * us, 58: BOOT_CLOCK}
        self.last_us = max(us, self.last_us)
        if name and name not in self.names:
            self.names[name] = len(self.names) + 1
            packet[12] = {2: {1: self.names[name], 2: name}, 4: {1: self.names[name] + 1, 2: "source.cc"}}
        if name:
            event |= {10: self.names[name], 22: category}
        event[4] = [{10: key, 6 if type(item) is str else 3: item} for key, item in arguments.items()]
        event |= {number: item for number, item in ((11, track), (30, value)) if item is not None}
        self.add({**packet, 11: event})

    def slice(self, name, begin, length, track=None, **more):
        self.event(BEGIN, begin, name, track, **more)
        self.event(END, begin + length, track=track)
