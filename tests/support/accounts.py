"""Servers that demand a password."""

from urllib.parse import quote

import pymongo

PASSWORD = 'Hunter2@:/%"\\ +é#'
MARKS = (b"Hunter2", b"Hunter2".hex().encode())


def secure(server, roles):
    server.client.admin.command("createUser", "root", pwd="root", roles=["root"])
    server.client.close()
    server.client = pymongo.MongoClient(
        server.address, directConnection=True, username="root", password="root"
    )
    server.client.admin.command("createUser", "ferry", pwd=PASSWORD, roles=roles)
    return server


def uri(server, password=PASSWORD, rest="/admin?replicaSet=rs"):
    return f"mongodb://ferry:{quote(password, safe='')}@{server.address}{rest}"


def assert_no_secret(ferry):
    texts = [path.read_bytes() for path in ferry.home.rglob("*") if path.is_file()]
    texts += [(run.out + run.err).encode() for run in ferry.started if hasattr(run, "out")]
    assert not [mark for mark in MARKS for text in texts if mark in text]
