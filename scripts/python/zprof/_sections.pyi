from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

_Place = tuple[int, int, bool, bool]  # its turn, its node, whether that is its own, and whether it is warm-up

def use_suspensions(
    needs_a_look: Callable[[CodeType], bool],
    enter: Callable[[Any, FrameType], bool],
    leave: Callable[[Any, FrameType], bool],
    place_in_task: Callable[[Tree], _Place | None],
    /,
) -> None: ...
def use_library(api_table_address: int, zones_wait_for_gpu: bool, /) -> None: ...

class Tree:
    def __new__(cls, warmup_steps: int, syncs: bool, device: int, to_nvtx: bool, /) -> Tree: ...
    def warmup_left(self) -> int: ...
    def nodes(self) -> list[tuple[int, str, int, int, int, int, int, int]]:
        """Parent (an earlier index, or -1), name, calls, total, least, most, and the high and low sum of squares."""

class Section:
    def __init__(self, tree: Tree, name: str, encoded_name: bytes, is_root: bool, /) -> None: ...
    def begin_apart(self) -> tuple[Tree, str, bool, _Place]:
        """Finds a call's place, but leaves it off the thread's stack. Gives the name and `is_root` too."""
    def end_apart(self, place: _Place, began_ns: int, /) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...
