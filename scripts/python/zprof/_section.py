"""A Profiler's section. The extension times it, unless its block may be suspended."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from . import _abi, _suspending
from ._scope import Scope
from ._sections import Section, Tree, use_suspensions


@dataclass
class _OpenCall:
    outer: _OpenCall | None
    tree: Tree | None  # None once it has ended
    place: tuple[int, int, bool, bool]


# A task starts with a copy, so its sections lie under those that were open where it was made.
_innermost: ContextVar[_OpenCall | None] = ContextVar("zprof_section", default=None)


def _open_call_of(tree: Tree | None) -> _OpenCall | None:
    """This task's innermost, of any Profiler if `tree` is None."""
    call = _innermost.get()
    while call and (call.tree is None or tree not in (None, call.tree)):
        call = call.outer
    return call


def _place_in_task(tree: Tree) -> tuple[int, int, bool, bool] | None:
    call = _open_call_of(tree)
    return call.place if call else None


class ScopedSection(Section, Scope):
    __slots__ = ()

    def begin_suspendable(self, is_in_coroutine: bool, /) -> Callable[[], None]:
        tree, name, is_root, place = self.begin_apart()
        call = _OpenCall(_open_call_of(None), tree, place)
        _innermost.set(call)
        end_in_trace = _abi.begin_across_suspensions(name, is_root and is_in_coroutine)
        began = time.monotonic_ns()

        def end() -> None:
            call.tree = None
            self.end_apart(place, began)
            end_in_trace()

        return end


use_suspensions(_suspending.needs_a_look, _suspending.enter, _suspending.leave, _place_in_task)
