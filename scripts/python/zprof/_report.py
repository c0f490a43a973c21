"""A Profiler's report: the dict, the table and the file."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections import defaultdict
from typing import TypedDict

from ._figures import Figures, Path, Tally

OTHER = "(other)"
_COLUMNS = ("section", "calls", "mean_ms", "min_ms", "max_ms", "std_ms", "total_s", "pct_parent")
_HEADINGS = ("calls", "mean ms", "min ms", "max ms", "std ms", "total s", "% parent")
_NAME_WIDTH = 30  # with the figures, 100 columns
_COLORS = (36, 32, 33, 35, 34, 31)

_logger = logging.getLogger("zprof")
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)  # the program asked for the table, whatever its root logger's level


class Row(Figures):
    path: str
    depth: int
    section: str
    pct_parent: float


class Table(TypedDict):
    columns: list[str]
    rows: list[Row]


class Report(TypedDict, total=False):
    """Empty when the Profiler is off."""

    sections: dict[str, Figures]
    table: Table


def _sections(tallies: dict[Path, Tally]) -> dict[str, Figures]:
    merged: dict[str, Tally] = defaultdict(Tally)  # names with dots can give two paths one key
    for path, tally in tallies.items():
        if tally.calls:
            merged[".".join(path)].add(tally)
    return {key: merged[key].figures() for key in sorted(merged)}


def _row(path: str, depth: int, name: str, figures: Figures, parent: Tally) -> Row:
    share = 100 * figures["total_s"] / (parent.total / 1e9) if parent.total else 0.0
    return {"path": path, "depth": depth, "section": "  " * depth + name, **figures, "pct_parent": share}


def _rows(tallies: dict[Path, Tally]) -> list[Row]:
    """Depth first, the largest first. A parent's time outside its children comes after them."""
    children: dict[Path, list[Path]] = defaultdict(list)
    for path in sorted(tallies, key=lambda path: tallies[path].total):
        children[path[:-1]].append(path)

    rows = []
    waiting: list[Path | Row] = [*children[()]]  # a stack, since sections nest as deep as Python can recurse
    while waiting:
        item = waiting.pop()
        if not isinstance(item, tuple):
            rows.append(item)
            continue
        tally, below = tallies[item], children[item]
        if not tally.calls and not any(tallies[child].calls for child in below):
            continue
        rows.append(_row(".".join(item), len(item) - 1, item[-1], tally.figures(), tallies.get(item[:-1], tally)))
        rest = tally.total - sum(tallies[child].total for child in below)
        if rest > 0 and rest != tally.total:
            figures = Figures(
                calls=tally.calls, mean_ms=rest / tally.calls / 1e6, min_ms=0, max_ms=0, std_ms=0, total_s=rest / 1e9
            )
            waiting.append(_row(OTHER, len(item), OTHER, figures, tally))
        waiting.extend(below)
    return rows


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in name)


def _format_table(rows: list[Row], in_color: bool) -> str:
    names = [_printable(row["section"]) for row in rows]
    width = min(max(len("section"), *map(len, names)), _NAME_WIDTH)
    lines = ["section".ljust(width) + "".join(f" {heading:>9}" for heading in _HEADINGS)]
    module = -1  # a module is a root's child, with all below it
    for name, row in zip(names, rows):
        if len(name) > width:
            lines.append(name)
            name = ""
        spread = "".join(f" {value:9.3f}" for value in (row["min_ms"], row["max_ms"], row["std_ms"]))
        if row["depth"] and row["path"] == OTHER:
            spread = " " * len(spread)
        line = f"{name:<{width}} {row['calls']:9} {row['mean_ms']:9.3f}{spread}"
        line += f" {row['total_s']:9.3f} {row['pct_parent']:9.1f}"
        module += row["depth"] == 1
        lines.append(f"\033[{_COLORS[module % len(_COLORS)]}m{line}\033[0m" if in_color and row["depth"] else line)
    return "\n".join(lines)


def _goes_only_to_terminals() -> bool:
    streams = []
    logger: logging.Logger | None = _logger
    while logger:
        streams += [getattr(handler, "stream", None) for handler in logger.handlers]
        logger = logger.parent if logger.propagate else None
    return all(stream is not None and stream.isatty() for stream in streams or [sys.stderr])


def _log(level: int, text: str) -> None:
    if _logger.hasHandlers():
        _logger.log(level, "%s", text)
    elif _logger.isEnabledFor(level) and sys.stderr:  # logging itself would drop all but warnings
        print(text, file=sys.stderr)


def publish(
    tallies: dict[Path, Tally], output_path: str | os.PathLike[str] | None, color: bool, warmup_left: int
) -> Report:
    """Logs the table and writes the file. A failure to write is a warning: the program comes first."""
    rows = _rows(tallies)
    report = Report(sections=_sections(tallies), table=Table(columns=list(_COLUMNS), rows=rows))
    if rows:
        in_color = color and not os.environ.get("NO_COLOR") and _goes_only_to_terminals()
        _log(logging.INFO, "zprof: sections\n" + _format_table(rows, in_color))
    elif warmup_left:
        _log(logging.INFO, f"zprof: no figures yet; warm-up steps left: {warmup_left}")
    else:
        _log(logging.INFO, "zprof: no figures yet; only a section with is_root=True, and those inside it, count")
    if output_path:
        try:
            with open(output_path, "w", encoding="utf-8") as file:
                file.write(json.dumps(report, indent=2) + "\n")
        except OSError as error:
            _log(logging.WARNING, f"zprof: cannot write {os.fspath(output_path)!r}: {error.strerror}")
    return report
