"""`python -m zprof` is the zprof command."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path

from . import _library


def find_command() -> Path:
    """The one that was built with this module's library."""
    for folder in (_library.PACKAGE, _library.CHECKOUT_BUILD):
        if (folder / "zprof").is_file():
            return folder / "zprof"
    sys.exit(f"zprof: its command is missing from {_library.PACKAGE}; install the package again")


def environment_at_start() -> dict[bytes, bytes]:
    """Python sets LC_CTYPE in the C locale, and the library sets variables as it loads."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return dict(os.environb)
    return {name: value for name, equals, value in (entry.partition(b"=") for entry in entries) if name and equals}


def main() -> None:
    command = find_command()
    # Python ignores these, and the profiled program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(command, ["zprof", *sys.argv[1:]], environment_at_start())


if __name__ == "__main__":
    main()
