"""A section profiler with EmbodiChain's interface."""

from __future__ import annotations

import functools
import os
import re
from dataclasses import dataclass
from typing import Any, Protocol, Union

from . import _library, _report
from ._figures import tallies_by_path
from ._scope import Scope
from ._section import ScopedSection
from ._sections import Tree

_CURRENT_DEVICE = -1
_NOTHING = Scope()


class _TorchDevice(Protocol):
    @property
    def type(self) -> str: ...
    @property
    def index(self) -> int | None: ...


Device = Union[_TorchDevice, str, int, None]


@dataclass
class ProfilerCfg:
    """A Profiler's settings."""

    enable_time: bool = True
    """False turns the Profiler off."""
    sync_cuda: bool = False
    """Wait for the device as each section begins and ends, so that its time covers its GPU work."""
    warmup_steps: int = 5
    """How many outermost roots are left out of the report."""
    nvtx: bool = False
    """Send sections to an NVTX tool, such as Nsight Systems."""
    output_path: str | os.PathLike[str] | None = None
    """Where report() writes its JSON."""
    color_output: bool = True
    """Colour the table by module, on a terminal."""


def _cuda_index(device: Device) -> int | None:
    """None for a device that is not CUDA's."""
    if device is None or isinstance(device, int):
        return _CURRENT_DEVICE if device is None else device
    if isinstance(device, str):
        match = re.fullmatch(r"([a-z]+)(?::(\d+))?", device.strip().lower())
        if not match:
            raise ValueError(f'device {device!r} is not of the form "cpu", "cuda" or "cuda:0"')
        kind, index = match[1], match[2] and int(match[2])
    else:
        kind, index = device.type, getattr(device, "index", None)
    if kind != "cuda":
        return None
    return _CURRENT_DEVICE if index is None else int(index)


class Profiler:
    """Times nested sections, with settings and figures of its own. Each thread and task has its own nesting.

    While the library has a backend, each section is also a zone there. With `cfg` None, it does nothing.
    `device` is a torch.device, a text such as "cuda:1" or "cpu", a CUDA device's number, or None for the current one.
    """

    def __init__(self, cfg: ProfilerCfg | None, device: Device = None) -> None:
        self.cfg, self.device = cfg, device
        settings = cfg if cfg is not None else ProfilerCfg(enable_time=False)
        self._enabled = bool(settings.enable_time)
        index = _cuda_index(device) if self._enabled and settings.sync_cuda else None
        self._tree = Tree(max(settings.warmup_steps, 0), index is not None, index or 0, settings.nvtx)
        self._sections: dict[str, Scope] = {}
        self._roots: dict[str, Scope] = {}
        if type(self).section is Profiler.section:  # a cache in C answers in half the time that a call in Python takes
            vars(self)["section"] = functools.lru_cache(maxsize=None)(self.section)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, or a Profiler sent to another process, starts afresh."""
        return type(self), (self.cfg, self.device)

    @property
    def enabled(self) -> bool:
        """Whether sections are timed."""
        return self._enabled

    def section(self, name: str, *, is_root: bool = False) -> Scope:
        """A context manager or decorator. The report holds only what runs inside a root.

        A root inside a root is transparent: it adds nothing to the paths below it.
        """
        if not self._enabled:
            return _NOTHING
        known = self._roots if is_root else self._sections
        try:
            return known[name]
        except KeyError:
            pass
        if not isinstance(name, str):
            raise TypeError(f"a section's name must be a str, not {type(name).__name__}")
        return known.setdefault(name, ScopedSection(self._tree, name, _library.encode(name), is_root))

    def report(self) -> _report.Report:
        """Logs the table, writes the JSON if there is an `output_path`, and returns the figures; {} when off."""
        if self.cfg is None or not self._enabled:
            return {}
        tallies = tallies_by_path(self._tree)
        return _report.publish(tallies, self.cfg.output_path, self.cfg.color_output, self._tree.warmup_left())
