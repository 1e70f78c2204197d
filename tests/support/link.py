"""A proxy on loopback that gives a server a slow link. Run it as a program, or use slow_link."""

import asyncio
import contextlib
import subprocess
import sys
import time
import types

from support.servers import ROOT, free_port

# A sender may be this far ahead of the wire, as with a socket's buffer.
BACKLOG_SECONDS = 0.05


class Wire:
    """One direction of the link, which all connections share."""

    def __init__(self, delay, bytes_per_second):
        self.delay, self.rate = delay, bytes_per_second
        self.free_at = self.carried = 0

    async def carry(self, reader, writer):
        in_flight = asyncio.Queue()
        delivery = asyncio.create_task(self.deliver(in_flight, writer))
        with contextlib.suppress(OSError):
            while block := await reader.read(256 * 1024):
                self.carried += len(block)
                self.free_at = max(self.free_at, time.monotonic()) + len(block) / self.rate
                in_flight.put_nowait((self.free_at + self.delay, block))
                await asyncio.sleep(self.free_at - time.monotonic() - BACKLOG_SECONDS)
        in_flight.put_nowait((0, None))
        await delivery

    async def deliver(self, in_flight, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while (parcel := await in_flight.get())[1]:
                await asyncio.sleep(parcel[0] - time.monotonic())
                writer.write(parcel[1])
                await writer.drain()


async def serve(port, server_port, round_trip_ms, megabits):
    up, down = (Wire(round_trip_ms / 2000, megabits * 125_000) for _ in range(2))

    async def connect(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(
            "127.0.0.1", server_port, limit=2**18
        )
        await asyncio.gather(up.carry(reader, far_writer), down.carry(far_reader, writer))

    await asyncio.start_server(connect, "127.0.0.1", port, limit=2**18)
    # Each line of input asks for the bytes carried so far, and its end stops the proxy.
    while await asyncio.to_thread(sys.stdin.readline):
        print(up.carried + down.carried, flush=True)


@contextlib.contextmanager
def slow_link(server, round_trip_ms, megabits):
    """Yields the link's `uri`, and `carried()` for the bytes that have crossed it."""
    port = free_port()
    words = [
        sys.executable,
        "-m",
        __name__,
        *map(str, (port, server.port, round_trip_ms, megabits)),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, cwd=ROOT / "tests", **pipes) as proxy:

        def carried():
            print(file=proxy.stdin, flush=True)
            return int(proxy.stdout.readline())

        try:
            carried()
            uri = f"mongodb://127.0.0.1:{port}/?directConnection=true"
            yield types.SimpleNamespace(uri=uri, carried=carried)
        finally:
            proxy.kill()


if __name__ == "__main__":
    asyncio.run(serve(*map(int, sys.argv[1:])))
