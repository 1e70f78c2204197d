"""What scripts/demo shows."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from support import datasets
from support.compare import assert_all_copied, command, namespaces
from support.ferry import PROGRAM
from support.servers import Server

say = functools.partial(print, flush=True)


def load_samples(server):
    maker = datasets.Maker(1)
    shop = server.client.shop
    datasets.fill_records(shop.orders, maker, 250_000, 400)
    shop.orders.create_index([("customer", 1), ("created", -1)])
    datasets.fill(shop.customers, 50_000, lambda _: maker.record(maker.uuid(), 300))
    command(
        server, "shop.paid", "create", viewOn="orders", pipeline=[{"$match": {"state": "paid"}}]
    )
    command(server, "logs.recent", "create", capped=True, size=2**20)
    datasets.fill_records(server.client.logs.recent, maker, 5000, 200)


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mongoferry-demo-")))
        say("Starting two replica sets")
        source, target = (stack.enter_context(Server(folder / n, n)) for n in ("old", "new"))
        say("Loading sample data")
        load_samples(source)

        words = ["run", "--job", "demo", "--source", source.uri, "--target", target.uri]
        say("\n$ build/mongoferry", *(f"'{word}'" if "?" in word else word for word in words), "\n")
        environment = {k: v for k, v in os.environ.items() if not k.startswith("MONGOFERRY_")}
        subprocess.run([PROGRAM, *words, "--home", folder / "home"], env=environment, check=True)

        say("\nComparing both sides with pymongo")
        assert_all_copied(source, target)
        say("Every byte, option and index is equal in", ", ".join(namespaces(target)))
    say("The servers are stopped and their files removed.")


main()
