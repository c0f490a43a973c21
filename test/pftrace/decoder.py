"""Reads a .pftrace as Perfetto's protos define it, into the events that the same Chrome trace would hold."""

import json
import struct
import zlib
from collections import defaultdict

COMPRESSED_PACKET_MAX = 512 * 1024
OBSERVATIONS = 1979  # zprof's own field, which viewers pass over


def read_varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def fields(data):
    """A message's values, listed by field number."""
    found, at = {}, 0
    while at < len(data):
        tag, at = read_varint(data, at)
        if tag & 7 == 0:
            value, at = read_varint(data, at)
        elif tag & 7 == 1:
            (value,), at = struct.unpack_from("<d", data, at), at + 8
        else:
            assert tag & 7 == 2, f"wire type {tag & 7}"
            size, at = read_varint(data, at)
            value, at = data[at : at + size], at + size
        found.setdefault(tag >> 3, []).append(value)
    assert at == len(data), "a field runs past its message"
    return found


def one(message, number, default=None):
    (value,) = message.get(number, [default])
    return value


def packets(data):
    for raw in fields(data)[1]:
        packet = fields(raw)
        if 50 in packet:
            assert len(raw) + 4 < COMPRESSED_PACKET_MAX
            yield from packets(zlib.decompress(one(packet, 50)))
        else:
            yield packet


class Pftrace:
    """`events` have the JSON's keys, with `begin` and `end` in ns; `fields` are its other top-level fields."""

    def __init__(self, path):
        self.events, self.fields = [], {}
        self._tracks, self._sequences, self._stacks = {}, {}, defaultdict(list)
        timed = []
        for packet in packets(path.read_bytes()):
            interned = self._intern(packet)
            if 5 in packet:
                for entry in map(fields, fields(one(packet, 5))[2]):
                    self.fields[one(entry, 1).decode()] = json.loads(one(entry, 5))
            elif 60 in packet:
                self._describe(fields(one(packet, 60)))
            elif OBSERVATIONS not in packet:
                timed.append(self._read_event(fields(one(packet, 11)), interned, one(packet, 8)))
        # As Perfetto does: by time, and in the file's order among equals.
        for event in sorted(timed, key=lambda event: event["begin"]):
            self._place(event)
        assert not any(self._stacks.values()), "a slice never ends"

    def _intern(self, packet):
        sequence = one(packet, 10)
        if one(packet, 13, 0) & 1:
            self._sequences[sequence] = {}
        interned = self._sequences[sequence]
        for table, entries in fields(one(packet, 12, b"")).items():
            for entry in map(fields, entries):
                text = one(entry, 2).decode()
                assert interned.setdefault((table, one(entry, 1)), text) == text, "an iid changed its meaning"
        return interned

    def _name(self, kind, track, name, sort_index, descriptor):
        assert one(descriptor, 12) == sort_index
        for key, value in {"name": name.decode(), "sort_index": sort_index}.items():
            self.events.append(
                {"ph": "M", "name": f"{kind}_{key}", "begin": 0, "end": 0, "args": {key: value}, **track}
            )

    def _describe(self, descriptor):
        track = {}
        if 3 in descriptor:
            process = fields(one(descriptor, 3))
            track = {"pid": one(process, 1)}
            self._name("process", track, one(process, 6), one(process, 3), descriptor)
        elif 4 in descriptor:
            thread = fields(one(descriptor, 4))
            track = {"pid": one(thread, 1), "tid": one(thread, 2)}
            self._name("thread", track, one(thread, 5), one(thread, 3), descriptor)
        elif 8 in descriptor:
            track = {**self._tracks[one(descriptor, 5)], "name": one(descriptor, 2).decode().removesuffix(" value")}
        assert self._tracks.setdefault(one(descriptor, 1), track) == track, "a uuid changed its meaning"

    def _read_value(self, annotation, interned):
        (number,) = set(annotation) - {1}
        if number == 12:
            return [self._read_value(fields(element), interned) for element in annotation[12]]
        readers = {
            2: bool,
            3: int,
            4: lambda bits: bits - (bits >> 63 << 64),
            5: float,
            6: bytes.decode,
            17: lambda iid: interned[29, iid],
        }
        return readers[number](one(annotation, number))

    def _read_event(self, message, interned, ns):
        event = {**self._tracks[one(message, 11)], "begin": ns, "end": ns, "args": {}}
        if 3 in message:
            event["cat"] = interned[1, one(message, 3)]
        if 10 in message or 23 in message:
            event["name"] = interned[2, one(message, 10)] if 10 in message else one(message, 23).decode()
        for annotation in map(fields, message.get(4, [])):
            event["args"][interned[3, one(annotation, 1)]] = self._read_value(annotation, interned)
        if 6 in message:
            legacy = fields(one(message, 6))
            event["ph"] = chr(one(legacy, 2))
            event.update({"id": one(legacy, 6)} if 6 in legacy else {"id2": {"local": str(one(legacy, 10))}})
            if one(legacy, 12):
                event["bp"] = "e"
        else:
            event["ph"] = {1: "X", 2: "end", 3: "i", 4: "C"}[one(message, 9)]
        if event["ph"] == "C":
            event["args"]["value"] = one(message, 44 if 44 in message else 30)
        return event

    def _place(self, event):
        stack = self._stacks[event["pid"], event.get("tid")]
        if event["ph"] == "end":
            stack.pop()["end"] = event["begin"]
            return
        if event["ph"] == "X":
            stack.append(event)
        elif event["ph"] in "sf":
            assert stack[-1]["begin"] == event["begin"], "an arrow misses its slice"
        self.events.append(event)
