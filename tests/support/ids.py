"""Seeded values of every type that an _id can have."""

import datetime

from bson import SON, Binary, Code, DBRef, Decimal128, Int64, MaxKey, MinKey, ObjectId, Timestamp
from pymongo.errors import BulkWriteError

from support.compare import collection, element, raw_document

EPOCH = datetime.datetime(1970, 1, 1)
LONERS = [
    *(None, True, False, MinKey(), MaxKey(), float("nan"), float("inf"), float("-inf")),
    *("", {}, Binary(b""), Timestamp(0, 0), Code("a"), Code("a", {"b": 1}), Decimal128("-1E+6000")),
]


def text(chance):
    return "".join(chance.choices("aAbB09 \"'\\\0\né😀", k=chance.randint(1, 12)))


KINDS = {
    "int": lambda r: r.randint(-(10**6), 10**6),
    "long": lambda r: Int64(2**62 + r.randint(0, 10**5)),
    "double": lambda r: r.uniform(-1e6, 1e6),
    "decimal": lambda r: Decimal128(f"{r.randint(-(10**9), 10**9)}E-3"),
    "text": text,
    "document": lambda r: SON([(r.choice("ab"), r.choice([r.random(), text(r)])), ("", [1])]),
    "reference": lambda r: DBRef("c", r.randint(0, 10**6)),
    "uuid3": lambda r: Binary(r.randbytes(16), 3),
    "uuid4": lambda r: Binary(r.randbytes(16), 4),
    "binary": lambda r: Binary(r.randbytes(r.randint(1, 20)), r.choice([0, 128])),
    "objectid": lambda r: ObjectId(r.randbytes(12)),
    "date": lambda r: EPOCH + datetime.timedelta(milliseconds=r.randint(-(10**4), 10**4)),
    "timestamp": lambda r: Timestamp(r.randint(1, 2**32 - 1), r.randint(0, 9)),
}


def fill(server, namespace, ids, fields=dict):
    """Large documents, so that few of them make many chunks. Equal _ids are dropped."""
    rows = [
        raw_document(
            element("_id", key),
            *(element(*field) for field in fields().items()),
            element("pad", "x" * 8000),
        )
        for key in ids
    ]
    try:
        collection(server, namespace).insert_many(rows, ordered=False)
    except BulkWriteError as error:
        assert {failure["code"] for failure in error.details["writeErrors"]} == {11000}


def assert_tiled(entry, source, least_chunks=5):
    """An overlap would make a restore fail, and so repeat a chunk."""
    count = collection(source, entry["namespace"]).count_documents({})
    assert (entry["documents_copied"], entry["chunks_repeated"]) == (count, 0)
    assert entry["chunks_total"] >= least_chunks
