"""Programs on Numba, Warp, gevent and Kokkos. Each spends twice as long in `relax` as in `smooth`."""

import math
import pkgutil
import sys
import time


def repeat(seconds, function, *arguments, **options):
    function(*arguments, **options)
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        function(*arguments, **options)


if sys.argv[1] == "numba":
    import numba

    @numba.njit
    def relax(x):
        for i in range(500_000):
            x = math.sqrt(x + i)
        return x

    @numba.njit
    def smooth(x):
        for i in range(500_000):
            x = 1 / (x + i)
        return x

    repeat(0.6, relax, 1.0)
    repeat(0.3, smooth, 1.0)
elif sys.argv[1] == "warp":
    import warp

    warp.config.kernel_cache_dir = "kernels"

    @warp.kernel
    def relax(cells: warp.array(dtype=float)):
        for i in range(2000):
            cells[warp.tid()] = warp.sqrt(cells[warp.tid()] + float(i))

    @warp.kernel
    def smooth(cells: warp.array(dtype=float)):
        for i in range(2000):
            cells[warp.tid()] = 1.0 / (cells[warp.tid()] + float(i))

    for seconds, kernel in (0.6, relax), (0.3, smooth):
        repeat(seconds, warp.launch, kernel, dim=500, inputs=[warp.ones(500, device="cpu")], device="cpu")
elif sys.argv[1] == "gevent-queue":
    import gevent
    import gevent.queue

    def relax():
        gevent.sleep(0.02)

    def smooth():
        gevent.sleep(0.01)

    def beat():
        while True:
            gevent.sleep(0.2)

    def produce(queue, work):
        for _ in range(60):
            queue.put(work())
        queue.put(StopIteration)

    def consume(queue, work):
        for _ in queue:
            work()

    first, second = (relax, smooth) if sys.argv[2] == "empty" else (smooth, relax)
    queue = gevent.queue.Queue(2)
    gevent.spawn(beat)
    gevent.joinall([gevent.spawn(produce, queue, first), gevent.spawn(consume, queue, second)])
elif sys.argv[1] == "gevent-server":
    import gevent
    import gevent.server
    import gevent.socket

    def relax(channel, _):
        gevent.sleep(0.05)
        channel.send(b"x")

    def ask():
        for _ in range(20):
            gevent.socket.create_connection(server.address).recv(1)

    server = gevent.server.StreamServer(("127.0.0.1", 0), relax)
    server.start()
    gevent.joinall([gevent.spawn(ask) for _ in range(4)])
elif sys.argv[1] == "gevent-lock":
    import gevent.monkey

    gevent.monkey.patch_all()
    lock = pkgutil.resolve_name(sys.argv[2])()

    def relax():
        with lock:
            gevent.sleep(0.0125)

    def client():
        for _ in range(10):
            gevent.sleep(0.02)
            relax()

    gevent.joinall([gevent.spawn(client) for _ in range(8)])
elif sys.argv[1] == "gevent-overlap":
    import gevent

    def relax():
        gevent.sleep(0.05)

    for _ in range(20):
        gevent.joinall([gevent.spawn(relax), gevent.spawn(repeat, 0.02, abs, 1)])
elif sys.argv[1] == "gevent-heartbeat":
    import gevent

    def relax():
        gevent.sleep(0.05)

    def heartbeat():
        while True:
            gevent.sleep(0.12)

    gevent.spawn(heartbeat)
    for _ in range(20):
        gevent.spawn(relax).join()
elif sys.argv[1] == "gevent":
    import gevent
    import gevent.socket

    def relax(channel):
        channel.recv(1)

    def smooth():
        gevent.sleep(0.3)

    near, far = gevent.socket.socketpair()
    gevent.spawn_later(0.6, far.send, b"x")
    gevent.spawn(relax, near).join()
    gevent.joinall([gevent.spawn(smooth) for _ in range(1000)])
else:
    import pennylane

    @pennylane.qnode(pennylane.device("lightning.kokkos", wires=10))
    def circuit():
        for wire in range(10):
            pennylane.RX(0.1, wires=wire)
        return pennylane.expval(pennylane.PauliZ(0))

    circuit()
