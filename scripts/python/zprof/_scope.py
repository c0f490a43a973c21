"""What sections and zones have in common."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Scope:
    """A context manager that is also a decorator. It may be reused, nested in itself and shared by threads and tasks.

    This base class does nothing.
    """

    __slots__ = ()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass

    def __call__(self, function: _Function) -> _Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            warnings.warn(
                f"zprof cannot time {function!r}, whose body runs after the call returns; use `with` inside it",
                stacklevel=2,
            )
            return function

        if inspect.iscoroutinefunction(function):

            @functools.wraps(function)
            async def awaited_inside_scope(*arguments: Any, **keywords: Any) -> Any:
                with self:
                    return await function(*arguments, **keywords)

            return cast(_Function, awaited_inside_scope)

        enter, leave = self.__enter__, self.__exit__  # `with` would look them up at every call

        @functools.wraps(function)
        def inside_scope(*arguments: Any, **keywords: Any) -> Any:
            enter()
            try:
                return function(*arguments, **keywords)
            finally:
                leave(None, None, None)

        return cast(_Function, inside_scope)
