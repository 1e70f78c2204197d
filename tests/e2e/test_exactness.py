"""Promise 1: documents, options and indexes arrive as they are."""

import datetime
import struct

import bson
import pytest
from bson import SON, Binary, Code, Decimal128, Int64, MaxKey, MinKey, Regex, Timestamp

from support.compare import (
    assert_all_copied,
    assert_copied,
    assert_same_documents,
    collection,
    command,
    documents,
    element,
    indexes,
    insert,
    raw_document,
)
from support.faults import SMALL_CHUNKS, failing, load, slowed
from support.ferry import by_namespace


def odd_documents():
    nested = 1
    for _ in range(170):
        nested = {"a": nested}
    bodies = [
        [element("", 1), element("a.b", 2), element("x", {"$gt": 1, "": {"y.z": 1}})],
        [element("$price", 1)],
        [element("a", 1), element("a", 2.0), element("a", "three")],
        [element("z", Int64(1)), element("y", 1), element("x", 1.0), element("w", -0.0)],
        [element("stamp", Timestamp(0, 0)), element("inner", {"stamp": Timestamp(0, 0)})],
        [element("d", Decimal128("1.10")), element("n", Decimal128("NaN"))],
        [b"\x01nan\0" + struct.pack("<Q", 0xFFF8000000000123)],
        [b"\x02text\0" + struct.pack("<i", 4) + b"\xff\xfea\0", element("nul", "a\0b")],
        [b"\x06undefined\0", b"\x0esymbol\0" + struct.pack("<i", 2) + b"s\0"],
        [element("wrapped", {"$numberLong": "5"}), element("oid", {"$oid": "no"})],
        [element("code", Code("f", {"a": 1})), element("regex", Regex("a", "ix"))],
        [element("old", Binary(b"ab", 2)), element("low", MinKey()), element("high", MaxKey())],
        [element("deep", nested)],
    ]
    return [raw_document(element("_id", f"odd{n}"), *body) for n, body in enumerate(bodies)]


def insert_odd(server, namespace):
    insert(server, namespace, odd_documents(), bypassEmptyTsReplacement=True)


def test_odd_documents_keep_their_bytes(ferry, source, target):
    load(source, "odd.docs", 8)
    insert_odd(source, "odd.docs")
    command(source, "odd.docs", "collMod", validator={"never": {"$type": "date"}})
    (entry,) = ferry.run(*SMALL_CHUNKS, "--json").json["collections"]
    ferry.assert_own_route(entry)
    assert_all_copied(source, target)


def test_documents_of_16_mib(ferry, source, target):
    for number in range(3):
        overhead = len(bson.encode({"_id": number, "blob": b""}))
        insert(source, "odd.large", [{"_id": number, "blob": bytes(16 * 2**20 - overhead)}])
    (entry,) = ferry.run("--json").json["collections"]
    ferry.assert_own_route(entry)
    assert_all_copied(source, target)


def test_upsert_replaces_with_the_exact_bytes(ferry, source, target):
    insert_odd(source, "odd.docs")
    insert(target, "odd.docs", [{"_id": f"odd{n}", "old": 1} for n in range(len(odd_documents()))])
    ferry.run("--append", "--upsert")
    assert_all_copied(source, target)


NAMES = [
    "a/b",
    "a b",
    " edge ",
    "a\nb",
    "*",
    "a*b",
    "100%25",
    "-x",
    '"q"',
    "a\\b",
    "é.ü",
    "n" * 200,
]


def test_odd_names(ferry, source, target):
    for name in NAMES:
        load(source, f"-näme%.{name}", 3, size=50_000)
    for entry in ferry.run(*SMALL_CHUNKS, "--json").json["collections"]:
        assert entry["chunks_total"] > 1
        ferry.assert_own_route(entry)
    assert_all_copied(source, target)


def add_every_kind_of_index(server, namespace):
    specs = [
        {"key": SON([("z", -1), ("a", 1), ("10", 1), ("2", -1.0)])},
        {"key": {"n": 1}, "unique": True, "sparse": True},
        {"key": {"p": 1}, "partialFilterExpression": {"p": {"$type": "date"}}},
        {"key": {"at": 1}, "expireAfterSeconds": 86400},
        {"key": {"title": "text"}, "weights": {"title": 3}, "collation": {"locale": "simple"}},
        {"key": {"place": "2dsphere"}},
        {"key": {"flat": "2d"}, "bits": 20, "collation": {"locale": "simple"}},
        {"key": {"h": "hashed"}},
        {"key": {"$**": 1}, "wildcardProjection": {"tags": 1}},
        {"key": {"s": 1}, "collation": {"locale": "fr", "strength": 1}},
        {"key": {"s": 1}, "collation": {"locale": "simple"}},
        {"key": {"hid": Int64(1)}, "hidden": True},
    ]
    named = [{**spec, "name": f"index {n}"} for n, spec in enumerate(specs)]
    command(server, namespace, "createIndexes", indexes=named)


@pytest.mark.parametrize("count", [10, 60_000], ids=["indexes first", "indexes last"])
def test_options_and_every_kind_of_index(ferry, source, target, count):
    command(
        source,
        "shop.rich",
        "create",
        collation={"locale": "en", "strength": 2},
        validator={"$jsonSchema": {"required": ["n"]}, "n": {"$type": "int"}},
        validationLevel="moderate",
        validationAction="warn",
        changeStreamPreAndPostImages={"enabled": True},
        storageEngine={"wiredTiger": {"configString": "block_compressor=zlib"}},
    )
    insert(source, "shop.rich", [{"_id": n, "n": n} for n in range(count)])
    add_every_kind_of_index(source, "shop.rich")
    ferry.run()
    assert_all_copied(source, target)
    assert list(indexes(target, "shop.rich")) == list(indexes(source, "shop.rich"))
    assert ("building 12 indexes" in (ferry.folder / "job.log").read_text()) == (count > 10)


def test_an_index_that_is_prepared_to_be_unique_keeps_its_duplicates(ferry, source, target):
    insert(source, "shop.twins", [{"_id": n, "same": 1} for n in range(3)])
    collection(source, "shop.twins").create_index("same")
    command(source, "shop.twins", "collMod", index={"name": "same_1", "prepareUnique": True})
    ferry.run()
    assert_all_copied(source, target)


def test_views_empty_clustered_and_stored_functions(ferry, source, target):
    load(source, "shop.orders", 1)
    pipeline = [{"$sort": SON([("z", 1), ("a", -1), ("3", 1)])}, {"$match": {"n": {"$type": 16}}}]
    command(source, "shop.sorted", "create", viewOn="orders", pipeline=pipeline)
    command(source, "shop.again", "create", viewOn="sorted", pipeline=[])
    command(source, "shop.empty", "create")
    command(source, "other.empty", "create", capped=True, size=8192, max=3)
    command(source, "shop.clustered", "create", clusteredIndex={"key": {"_id": 1}, "unique": True})
    load(source, "shop.clustered", 6)
    insert(source, "shop.system.js", [{"_id": "f", "value": Code("function () {}")}])
    status = by_namespace(ferry.run(*SMALL_CHUNKS, "--json").json)
    assert status["shop.clustered"]["chunks_total"] > 1
    assert_all_copied(source, target)


def test_a_full_capped_collection_keeps_its_order(ferry, source, target):
    command(source, "logs.ring", "create", capped=True, size=6 * 2**20)
    rows = [{"_id": n * 7919 % 10007, "pad": "x" * 1000} for n in range(10007)]
    collection(source, "logs.ring").insert_many(rows)
    with slowed(target, milliseconds=20):
        run = ferry.run(*SMALL_CHUNKS, "--page-size", 300, "--driver-workers", 8)
    assert "1 chunk through the driver" in run.err
    assert_all_copied(source, target)


def test_a_time_series_arrives_by_value(ferry, source, target):
    options = {"timeField": "at", "metaField": "sensor", "granularity": "minutes"}
    command(source, "iot.readings", "create", timeseries=options, expireAfterSeconds=10**9)
    start = datetime.datetime(2026, 1, 1)
    rows = [
        {"at": start + datetime.timedelta(minutes=n), "sensor": n % 5, "value": n / 7}
        for n in range(5000)
    ]
    collection(source, "iot.readings").insert_many(rows)
    readings = collection(source, "iot.readings")
    readings.drop_indexes()
    readings.create_index([("sensor", 1), ("at", 1)], name="own name")
    readings.create_index("value")
    ferry.run()
    assert_copied(source, target, "iot.readings")
    assert "a time series that holds measurements" in ferry.run("--again", "--append", code=2).err


def test_skip_indexes(ferry, source, target):
    load(source, megabytes=1)
    collection(source, "shop.orders").create_index("n")
    ferry.run("--skip-indexes")
    assert list(indexes(target, "shop.orders")) == ["_id_"]
    assert_same_documents(documents(source, "shop.orders"), documents(target, "shop.orders"))


def test_an_index_that_the_target_refuses_is_named_and_can_be_skipped(ferry, source, target):
    insert(source, "shop.orders", [{"a": [1, 2], "b": 1}])
    for field in "ab":
        collection(source, "shop.orders").create_index(field)
    command(target, "shop.orders", "create")
    with failing(target, ["createIndexes"], {"times": 3}, errorCode=67):
        assert "cannot build the index a_1 of shop.orders" in ferry.run(code=1).err
    ferry.resume("--skip-indexes")
    assert list(indexes(target, "shop.orders")) == ["_id_", "b_1"]
    assert documents(target, "shop.orders") == documents(source, "shop.orders")
