"""Scopes around `await` and `yield`. It prints each name's true nanoseconds, and what the Profiler says."""

import asyncio
import contextlib
import json
import sys
import time

import zprof

profiler = zprof.Profiler(zprof.ProfilerCfg(warmup_steps=0))
scope = profiler.section if sys.argv[1] == "section" else zprof.zone
bounds = {}


async def pause(name, seconds):
    began = time.monotonic_ns()
    await asyncio.sleep(seconds)
    bounds[name][0] = time.monotonic_ns() - began


async def plain(name, seconds):
    with scope(name):
        try:
            raise KeyError
        except KeyError:
            await pause(name, seconds)
        with scope(f"in {name}"), scope("straight"):
            pass


async def decorated(name, seconds):
    await scope(name)(pause)(name, seconds)


@contextlib.contextmanager
def wrapper(name):
    with scope(name):
        yield


async def wrapped(name, seconds):
    with wrapper(name):
        await pause(name, seconds)


async def stacked(name, seconds):
    with contextlib.ExitStack() as stack:
        stack.enter_context(scope(name))
        await pause(name, seconds)


class Connection:
    """Its methods have the names of those that enter and leave scopes for others."""

    def __init__(self, name, seconds):
        self.name, self.seconds = name, seconds

    async def __aenter__(self):
        await decorated(self.name, self.seconds)

    async def __aexit__(self, *exception):
        pass

    async def close(self):
        with scope(self.name):
            await pause(self.name, self.seconds)


async def entered(name, seconds):
    async with Connection(name, seconds):
        pass


async def closed(name, seconds):
    await asyncio.ensure_future(Connection(name, seconds).close())


@contextlib.asynccontextmanager
async def awaited_wrapper(name):
    with scope(name):
        yield


async def awaited(name, seconds):
    async with awaited_wrapper(name):
        await pause(name, seconds)


async def cancelled():
    with scope("cancelled"):
        await asyncio.sleep(100)


async def request(way, name, seconds):
    began = time.monotonic_ns()
    bounds[name] = [0, 0]
    await way(name, seconds)
    bounds[name][1] = time.monotonic_ns() - began


def numbers():
    with scope("generator"):
        yield 1


async def main():
    with scope("step", is_root=True):
        doomed = asyncio.ensure_future(cancelled())
        ways, lengths = (plain, decorated, wrapped, stacked, entered, closed, awaited), {"quick": 0.01, "slow": 0.2}
        await asyncio.gather(*(request(way, f"{way.__name__} {it}", lengths[it]) for way in ways for it in lengths))
        doomed.cancel()
        await asyncio.gather(doomed, return_exceptions=True)
        with scope("outer"), wrapper("inner"):
            held = numbers()
            next(held)
        held.close()


asyncio.run(main())
print(json.dumps({"bounds": bounds, "sections": profiler.report()["sections"]}))
