"""Finds libzprof.so, and declares its functions."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent
CHECKOUT_BUILD = PACKAGE.parent.parent.parent / "build"
_SONAME = "libzprof.so.0"

if (PACKAGE.parent / "sections.c").exists():  # a checkout
    sys.modules["zprof"].__path__.append(str(CHECKOUT_BUILD / "python"))
try:
    from ._sections import use_library
except ModuleNotFoundError:
    raise ImportError("zprof is not built; run `pip install .`, or `make setup` and then `make`") from None


class _ApiTable(ctypes.Structure):
    """The start of `struct zprof_api`."""

    _fields_ = (("size", ctypes.c_uint32), ("enabled", ctypes.c_int))


class _DlInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def _load() -> ctypes.CDLL:
    # A preloaded copy comes first, since two copies would each write a trace.
    try:
        return ctypes.CDLL(_SONAME, os.RTLD_NOLOAD)
    except OSError:
        pass
    places = (PACKAGE / "libzprof.so", CHECKOUT_BUILD / "libzprof.so")
    try:
        return ctypes.CDLL(str(next(filter(Path.exists, places), places[0])))
    except OSError as error:
        raise ImportError(f"zprof cannot load its library: {error}") from None


def _path_of(table: _ApiTable) -> str:
    info = _DlInfo()
    ctypes.CDLL("libdl.so.2").dladdr(ctypes.byref(table), ctypes.byref(info))
    return os.path.abspath(os.fsdecode(info.file))


_handle = _load()
api = _ApiTable.in_dll(_handle, "zprof_api_table")
path = _path_of(api)


def declare(name: str, result: Any = None, *arguments: Any) -> Any:
    """A function that may wait, and so releases the GIL."""
    return ctypes.CFUNCTYPE(result, *arguments)((f"zprof_{name}", _handle))


def declare_quick(name: str) -> Any:
    """A function of at most one `bytes` that keeps the GIL: giving it up would let other threads stretch the zone."""
    function = ctypes.PyDLL(path, handle=_handle._handle)[f"zprof_{name}"]
    function.restype = None
    return function


def encode(text: str) -> bytes:
    """A name for C, which would end it at a NUL."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}").encode("utf-8", "backslashreplace")


get_config = declare("get_config", ctypes.c_char_p, ctypes.c_char_p)
zone_begin: Any
root_begin: Any
zone_end: Any


def follow_settings() -> None:
    """Call it whenever the settings may have changed."""
    global zone_begin, root_begin, zone_end
    zones_wait_for_gpu = get_config(b"sync") == b"zones"
    use_library(ctypes.addressof(api), zones_wait_for_gpu)
    if zones_wait_for_gpu:  # its host callbacks may need the GIL
        zone_begin, root_begin = (declare(name, None, ctypes.c_char_p) for name in ("zone_begin", "root_begin"))
        zone_end = declare("zone_end")
    else:
        zone_begin, root_begin, zone_end = map(declare_quick, ("zone_begin", "root_begin", "zone_end"))
    if api.enabled:
        # Extensions that are loaded later now find the library as if it were preloaded.
        ctypes.CDLL(_SONAME, os.RTLD_NOLOAD | os.RTLD_GLOBAL)


follow_settings()
