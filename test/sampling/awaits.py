"""Programs with an event loop. The first argument chooses one."""

import asyncio
import socket
import sys
import threading
import time


async def pause(seconds):
    await asyncio.sleep(seconds)  # the awaiting line


async def fetch():
    await pause(0.4)


async def rows():
    for row in range(4):
        await pause(0.05)
        yield row


async def scan():
    async for _ in rows():
        pass


async def offload():
    await asyncio.get_running_loop().run_in_executor(None, time.sleep, 0.3)


async def limited():
    await asyncio.wait_for(asyncio.sleep(0.3), 20)


async def in_turn():
    await fetch()
    await scan()
    await offload()
    await limited()


async def poll():
    for _ in range(100):
        await asyncio.sleep(0.01)


async def often():
    await poll()


async def seldom():
    await poll()


async def bystander(event):
    await event.wait()


async def together():
    event = asyncio.Event()
    bystanders = [asyncio.create_task(bystander(event)) for _ in range(10)]
    await asyncio.gather(seldom(), often(), often(), often())
    event.set()
    await asyncio.wait(bystanders)


async def crowded():
    event = asyncio.Event()
    bystanders = [asyncio.create_task(bystander(event)) for _ in range(10000)]
    await poll()
    event.set()
    await asyncio.wait(bystanders)


async def look_up():
    await asyncio.sleep(0.1)


async def housekeeping():
    while True:
        await asyncio.sleep(0.2)


def client(port):
    time.sleep(0.4)
    with socket.create_connection(("127.0.0.1", port)) as server:
        for _ in range(3):
            server.sendall(b"get\n")
            server.recv(10)
            time.sleep(0.2)


async def serving():
    done = asyncio.Event()

    async def handle(reader, writer):
        while await reader.readline():
            await look_up()
            writer.write(b"ok\n")
        writer.close()
        done.set()

    server = await asyncio.start_server(handle, "127.0.0.1", 0)
    tasks = [asyncio.create_task(job) for job in (server.serve_forever(), housekeeping())]
    threading.Thread(target=client, args=[server.sockets[0].getsockname()[1]]).start()
    await done.wait()
    for task in tasks:
        task.cancel()


def slow_server(listener):
    connection, _ = listener.accept()
    time.sleep(0.5)
    connection.sendall(b"ok\n")


async def asking():
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=slow_server, args=[listener]).start()
    await asyncio.start_server(print, "127.0.0.1", 0)  # it serves too, but that is not what it waits for
    reader, _writer = await asyncio.open_connection(*listener.getsockname())
    await reader.readline()


def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(500))


def read_disk():
    time.sleep(0.1)


def crunch():
    until = time.thread_time() + 0.06
    while time.thread_time() < until:
        sum(range(5000))


async def repeat(times, work, *arguments):
    for _ in range(times):
        work(*arguments)
        await asyncio.sleep(0)


async def blocking():
    await repeat(6, read_disk)
    await repeat(6, crunch)


async def many_sleeps():
    await repeat(500, time.sleep, 0.001)


async def brief():
    await asyncio.gather(*(repeat(20, spin, 0.001) for _ in range(20)))
    await repeat(200, spin, 0.002)
    await repeat(30, time.sleep, 0.001)
    for work in [read_disk, crunch] * 3:
        await asyncio.gather(asyncio.get_running_loop().run_in_executor(None, work), repeat(10, spin, 0.001))


asyncio.run(globals()[sys.argv[1]]())
