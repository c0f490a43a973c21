"""Tells the `with` blocks that may be suspended, by `await` or `yield`, from those that run straight through.

A thread's zones must nest, and other tasks run on it during a suspension. So such a block is timed on its own.
"""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Protocol

_CAN_SUSPEND = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_GENERATOR
# Functions that enter or leave a scope for their caller.
_ENTERING = {"__enter__", "__aenter__"}
_GO_BETWEENS = {*_ENTERING, "enter_context", "__exit__", "__aexit__", "_exit_wrapper", "close", "aclose"}


class Suspendable(Protocol):
    def begin_suspendable(self, is_in_coroutine: bool, /) -> Callable[[], None]:
        """Returns what ends it."""


# By the ids of a frame and a scope: how each entry ends, with None for a block that runs straight through.
open_blocks: dict[tuple[int, int], list[Callable[[], None] | None]] = {}


def needs_a_look(code: CodeType) -> bool:
    """False for most code, whose scopes then cost nothing more."""
    return bool(code.co_flags & _CAN_SUSPEND) or code.co_name in _GO_BETWEENS


@functools.lru_cache(maxsize=4096)
def _block_suspends(code: CodeType, offset: int) -> bool | None:
    """For the `with` that the instruction at `offset` enters; None if it is no `with`."""
    bytecode = dis.Bytecode(code)
    instructions = {instruction.offset: instruction for instruction in bytecode}
    yields = [place for place, instruction in instructions.items() if instruction.opname.startswith("YIELD")]
    if sys.version_info < (3, 11):
        entering = instructions[offset]
        return any(offset < it < entering.argval for it in yields) if entering.opname == "SETUP_WITH" else None

    blocks = getattr(bytecode, "exception_entries", ())

    def handlers_around(place: int) -> list[int]:
        found: list[int] = []
        while (block := next((it for it in blocks if it.start <= place < it.end), None)) and block.target not in found:
            found.append(place := block.target)
        return found

    first = min(place for place in instructions if place > offset)
    own = next((block.target for block in blocks if block.start == first), None)
    if own is None or own + 2 not in instructions or instructions[own + 2].opname != "WITH_EXCEPT_START":
        return None
    return any(own in handlers_around(place) for place in yields)


def _owner_of(frame: FrameType) -> FrameType:
    """The frame for which a scope is being entered."""
    while (
        frame.f_code.co_name in _GO_BETWEENS and frame.f_back and _block_suspends(frame.f_code, frame.f_lasti) is None
    ):
        frame = frame.f_back
    return frame


def _suspender_of(frame: FrameType) -> FrameType | None:
    """The frame that will be suspended inside the block that `frame` is entering. One that is no `with`, such as an
    ExitStack's, may stay open for long."""
    while frame.f_code.co_flags & _CAN_SUSPEND and _block_suspends(frame.f_code, frame.f_lasti) is not False:
        caller = frame.f_back
        if frame.f_code.co_flags & inspect.CO_COROUTINE or not caller or caller.f_code.co_name not in _ENTERING:
            return frame
        frame = _owner_of(caller)  # a contextmanager yields to the block of its user
    return None


def enter(scope: Suspendable, frame: FrameType) -> bool:
    """Returns whether it has begun the scope, which its caller otherwise does."""
    frame = _owner_of(frame)
    if not needs_a_look(frame.f_code):
        return False
    suspender = _suspender_of(frame)
    end = scope.begin_suspendable(bool(suspender.f_code.co_flags & inspect.CO_COROUTINE)) if suspender else None
    open_blocks.setdefault((id(frame), id(scope)), []).append(end)
    return end is not None


def leave(scope: Suspendable, frame: FrameType) -> bool:
    """Likewise for its end."""
    while not (ends := open_blocks.get(key := (id(frame), id(scope)))):
        if frame.f_code.co_name not in _GO_BETWEENS or not frame.f_back:
            return False
        frame = frame.f_back
    end = ends.pop()
    if not ends:
        del open_blocks[key]
    if end:
        end()
    return end is not None
