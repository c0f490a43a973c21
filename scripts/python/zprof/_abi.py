"""The C ABI as functions. zprof.h states what each does."""

from __future__ import annotations

import errno
import functools
import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_double, c_int, c_uint32, c_uint64, c_void_p, string_at
from typing import Any

from . import _library
from ._library import declare, encode
from ._scope import Scope
from ._sections import Zone

_instance_create = declare("instance_create", c_void_p)
_instance_destroy = declare("instance_destroy", None, c_void_p)
_set_config = declare("set_config", c_int, c_char_p, c_char_p)
_zone_begin_color = declare("zone_begin_color", None, c_char_p, c_uint32)
_range_begin = declare("range_begin", c_uint64, c_char_p)
_range_end = declare("range_end", None, c_uint64)
_mark_color = declare("mark_color", None, c_char_p, c_uint32)
_counter = declare("counter", None, c_char_p, c_double)
_thread_name = declare("thread_name", None, c_char_p)
_set_metadata = declare("set_metadata", None, c_char_p, c_char_p)
_free = declare("free", None, c_void_p)


def library_path() -> str:
    """The libzprof.so in use, for LD_PRELOAD."""
    return _library.path


# --- Settings and life cycle ---


def set_config(key: str, value: str | int | os.PathLike[str]) -> None:
    """Sets "backend", "output" or another setting, before the first event. The environment overrides it."""
    text = str(int(value)) if isinstance(value, int) else value
    error = _set_config(encode(key), os.fsencode(text))
    if error == -errno.EBUSY:
        raise RuntimeError(f"zprof's setting {key!r} cannot change once the first event has bound the backend")
    if error:
        raise ValueError(f"zprof has no setting {key!r} that takes {value!r}")
    _library.follow_settings()


def get_config(key: str) -> str | None:
    """The value in effect, or None for an unknown key."""
    value = _library.get_config(encode(key))
    return None if value is None else os.fsdecode(value)


def set_metadata(key: str, value: str) -> None:
    """Labels the run."""
    _set_metadata(encode(key), encode(value))


@contextmanager
def instance() -> Iterator[None]:
    """Binds the backend. Leaving the last instance writes the outputs."""
    handle = _instance_create()
    try:
        yield
    finally:
        _instance_destroy(handle)


def start() -> None:
    """Opens the capture window, when the setting "capture" is "api"."""
    declare("start")()


def stop() -> None:
    """Closes the capture window, when the setting "capture" is "api"."""
    declare("stop")()


def flush() -> None:
    """Writes the outputs as they stand, or raises OSError."""
    error = -declare("flush", c_int)()
    if error:
        raise OSError(error, f"zprof could not write its outputs: {os.strerror(error)}")


# --- Events ---


def _argb(color: int | None) -> int:
    return 0 if color is None else 0xFF000000 | color


def zone_begin(name: str, *, color: int | None = None, is_root: bool = False) -> None:
    """Opens a zone on this thread. `color` is 0xRRGGBB. A root is also a frame, and has no colour."""
    if is_root:
        _library.root_begin(encode(name))
    elif color is None:
        _library.zone_begin(encode(name))
    else:
        _zone_begin_color(encode(name), _argb(color))


def zone_end() -> None:
    """Closes this thread's innermost zone."""
    _library.zone_end()


_threads_in_suspendable_roots: set[int] = set()


def begin_across_suspensions(name: str, may_be_frame: bool) -> Callable[[], None]:
    """Returns what ends it. It is a range, but a thread may have one that is a root zone: all else nests in that."""
    thread = threading.get_ident()
    if not may_be_frame or thread in _threads_in_suspendable_roots:
        range_id = range_begin(name)
        return lambda: range_end(range_id)

    def end_root() -> None:
        _threads_in_suspendable_roots.discard(thread)
        if threading.get_ident() == thread:
            zone_end()

    _threads_in_suspendable_roots.add(thread)
    zone_begin(name, is_root=True)
    return end_root


class _Zone(Zone, Scope):
    __slots__ = ("name", "color", "is_root")
    name: str
    color: int | None
    is_root: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(zone, color=self.color, is_root=self.is_root), (self.name,)

    def begin_suspendable(self, is_in_coroutine: bool, /) -> Callable[[], None]:
        return begin_across_suspensions(self.name, self.is_root and is_in_coroutine)


@functools.lru_cache(maxsize=4096)  # making one takes three times as long as using it
def zone(name: str, *, color: int | None = None, is_root: bool = False) -> Scope:
    """A zone as a context manager or a decorator."""
    scope = _Zone(encode(name), _argb(color), is_root)
    scope.name, scope.color, scope.is_root = name, color, is_root
    return scope


def range_begin(name: str) -> int:
    """Opens a range, which need not nest and may end on another thread or after an `await`."""
    return int(_range_begin(encode(name)))


def range_end(range_id: int) -> None:
    """Closes the range that range_begin() returned."""
    _range_end(range_id)


def mark(name: str, *, color: int | None = None) -> None:
    """Marks an instant. `color` is 0xRRGGBB."""
    _mark_color(encode(name), _argb(color))


def counter(name: str, value: float) -> None:
    """Adds a point to a counter's track."""
    _counter(encode(name), float(value))


def thread_name(name: str) -> None:
    """Names this thread in the outputs."""
    _thread_name(encode(name))


# --- Asking while the program runs ---


def _text_from(function: str) -> str:
    address = declare(function, c_void_p)()
    try:
        return string_at(address).decode() if address else ""
    finally:
        _free(address)


def report() -> dict[str, Any]:
    """The whole process's report so far, as ZPROF_REPORT would hold it; {} if it cannot be had."""
    return dict(json.loads(_text_from("report_json") or "{}"))


def report_table() -> str:
    """The same report as a table."""
    return _text_from("report_table")


def reset_statistics() -> None:
    """Starts that report's statistics afresh. The trace and each Profiler keep everything."""
    declare("reset_statistics")()


def devices() -> list[dict[str, Any]]:
    """The CUDA devices and their memory; empty until the program has started CUDA."""
    return list(json.loads(_text_from("devices_json") or "[]"))


def counters() -> list[dict[str, Any]]:
    """The GPU counters that the setting "counters" takes: each has a `key`, `group`, `unit` and `meaning`."""
    return list(json.loads(_text_from("counters_json") or "[]"))


def device_sync(device: int = -1) -> None:
    """Waits for a device, by default the current one. It never starts CUDA."""
    declare("device_sync", None, c_int)(device)
