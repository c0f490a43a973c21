"""`pytest --zprof` makes each test a zone. pytest always imports this, so it lies outside the package that loads the
library."""

from __future__ import annotations

from collections.abc import Generator

import pytest

REPORT = "zprof-report.json"


def pytest_addoption(parser: pytest.Parser) -> None:
    text = f"give each test a row in zprof's report, which goes to {REPORT} unless zprof is already recording"
    parser.addoption("--zprof", action="store_true", help=text)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("zprof"):
        config.pluginmanager.register(Zones())


class Zones:
    def __init__(self) -> None:
        import zprof

        self.begin, self.end = zprof.zone_begin, zprof.zone_end
        if not zprof.get_config("report") and zprof.get_config("backend") == "none":
            zprof.set_config("report", REPORT)
            zprof.set_config("sample", "on")

    # Fixtures are left out, since a shared one would count against whichever test came first.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, None]:
        self.begin(item.nodeid)
        yield
        self.end()
