"""Promise 6: nothing is destroyed unasked."""

import shutil

import pytest

from support.compare import (
    assert_all_copied,
    assert_copied,
    collection,
    command,
    documents,
    indexes,
    insert,
    listing,
    namespaces,
)
from support.faults import SMALL_CHUNKS, failing, load, slowed
from support.ferry import by_namespace, json_list

OVERWRITE = ("--overwrite", "--collections", "shop.*")


def rows(server, namespace):
    return list(collection(server, namespace).find().sort("_id"))


def test_a_target_with_documents_is_refused(ferry, source, target):
    load(source, "shop.orders", 1)
    load(source, "shop.others", 1)
    insert(target, "shop.orders", [{"_id": "mine"}])
    assert "already holds documents in shop.orders" in ferry.run(code=2).err
    assert "needs an explicit --collections" in ferry.run("--overwrite", code=2).err
    ferry.environment["MONGOFERRY_OVERWRITE"] = "true"
    ferry.run("--collections", "shop.*", code=2)
    assert (namespaces(target), rows(target, "shop.orders")) == (["shop.orders"], [{"_id": "mine"}])


def test_overwrite_replaces_only_what_is_named(ferry, source, target):
    load(source, "shop.orders", 6)
    command(source, "shop.view", "create", viewOn="orders", pipeline=[])
    for namespace in ("shop.orders", "shop.view", "shop.bystander"):
        insert(target, namespace, [{"_id": "mine"}])
        collection(target, namespace).create_index("stale")
    ferry.run(*OVERWRITE)
    assert_copied(source, target, "shop.orders")
    assert_copied(source, target, "shop.view")
    assert rows(target, "shop.bystander") == [{"_id": "mine"}]


@pytest.mark.parametrize("upsert", [False, True])
def test_append_counts_what_was_there(ferry, source, target, upsert):
    count = load(source, megabytes=6)
    mine = [{"_id": -1, "mine": 1}, {"_id": 5, "mine": 1}, {"_id": 2000.0, "mine": 1}]
    insert(target, "shop.orders", mine)
    run = ferry.run(*SMALL_CHUNKS, "--append", *(["--upsert"] if upsert else []))
    assert "2 _ids already there" in run.out
    assert ferry.status()["documents_existing"] == 2
    assert list(collection(target, "shop.orders").find({"mine": 1})) == mine[: 1 if upsert else 3]
    lacking = set(documents(source, "shop.orders")) - set(documents(target, "shop.orders"))
    assert (len(lacking), len(rows(target, "shop.orders"))) == (0 if upsert else 2, count + 1)


def test_append_does_not_count_its_own_writes_after_a_kill(ferry, source, target):
    load(source, megabytes=24)
    insert(target, "shop.orders", [{"_id": n * 1000, "mine": 1} for n in range(-2, 10)])
    with slowed(target):
        run = ferry.start(*SMALL_CHUNKS, "--append", "--driver-workers", 3)
        ferry.await_chunks()
        run.kill()
    (entry,) = ferry.resume("--json").json["collections"]
    assert entry["chunks_repeated"] > 0
    assert entry["documents_existing"] == 10


def test_upsert_replaces_an_id_that_only_the_collation_calls_equal(ferry, source, target):
    for server, key in ((source, "a"), (target, "A")):
        command(server, "shop.names", "create", collation={"locale": "en", "strength": 2})
        insert(server, "shop.names", [{"_id": key, "from": key}])
    ferry.run("--append", "--upsert")
    assert_all_copied(source, target)


def test_a_prepared_target_keeps_its_options_and_indexes(ferry, source, target):
    load(source, megabytes=6)
    collection(source, "shop.orders").create_index("n")
    collection(source, "shop.orders").create_index("other")
    command(source, "shop.orders", "collMod", validator={"n": {"$gte": 0}})
    options = {"collation": {"locale": "fr"}, "validator": {"never": {"$exists": True}}}
    command(target, "shop.orders", "create", **options)
    collection(target, "shop.orders").create_index("n", unique=True)
    before, own = listing(target, "shop.orders").raw, indexes(target, "shop.orders")
    run = ferry.run(*SMALL_CHUNKS)
    assert "keeps its own index in place of the source's n_1" in run.err
    assert "lacks the source's validator" in run.err
    assert listing(target, "shop.orders").raw == before
    added = {"other_1": indexes(source, "shop.orders")["other_1"]}
    assert indexes(target, "shop.orders") == own | added
    assert rows(target, "shop.orders") == rows(source, "shop.orders")


@pytest.mark.parametrize("flags", [(), ("--append",)])
def test_a_clash_in_a_unique_index_is_a_failure(ferry, source, target, flags):
    load(source, "shop.orders", 6)
    load(source, "shop.others", 1)
    collection(source, "shop.orders").update_many({"_id": {"$lt": 2}}, {"$set": {"n": "Private"}})
    collection(target, "shop.orders").create_index("n", unique=True)
    run = ferry.run(*SMALL_CHUNKS, "--json", *flags, code=1)
    assert 'cannot write the document { "_id" : 1 }' in run.err
    assert "Private" not in run.err + run.out + (ferry.folder / "job.log").read_text()
    states = {name: entry["state"] for name, entry in by_namespace(run.json).items()}
    assert states == {"shop.orders": "failed", "shop.others": "done"}
    assert not (ferry.folder / "spool").exists()
    collection(target, "shop.orders").drop_index("n_1")
    ferry.resume()
    assert_all_copied(source, target)


@pytest.mark.parametrize("flags", [(), ("--append",), ("--append", "--upsert")])
def test_a_prepared_collation_that_merges_ids_is_no_success(ferry, source, target, flags):
    insert(source, "shop.names", [{"_id": "a"}, {"_id": "A"}])
    command(target, "shop.names", "create", collation={"locale": "en", "strength": 2})
    assert "shop.names" in ferry.run(*flags, code=4 if flags else 1).err


def test_a_prepared_cap_that_is_too_small_is_no_success(ferry, source, target):
    load(source, megabytes=1)
    command(target, "shop.orders", "create", capped=True, size=65536)
    assert "shop.orders: the target has" in ferry.run(code=4).err


def test_append_does_not_push_documents_out_of_a_cap(ferry, source, target):
    load(source, megabytes=1)
    command(target, "shop.orders", "create", capped=True, size=65536)
    insert(target, "shop.orders", [{"_id": "mine"}])
    assert "capped, and holds documents" in ferry.run("--append", code=2).err


def test_a_copy_onto_itself_is_refused_under_any_host_name(ferry, source):
    count = load(source, megabytes=1)
    load(source, "shop.second", 1)
    ferry.aim(source.uri, f"mongodb://localhost:{source.port}/?directConnection=true")
    assert "same deployment" in ferry.run(*OVERWRITE, code=2).err
    chain = json_list(
        ("shop.second", {"TargetCollectionName": "orders"}),
        ("shop.orders", {"TargetCollectionName": "third"}),
    )
    assert (
        "shop.orders would be both" in ferry.run("--overwrite", "--collections", chain, code=2).err
    )
    assert len(rows(source, "shop.orders")) == count
    ferry.run("--collections", json_list(("*.*", {"TargetDatabaseName": "copy"})))
    assert_copied(source, source, "shop.orders", "copy.orders")


def test_a_clone_of_the_source_is_another_deployment(ferry, new_server):
    original = new_server("original", None)
    load(original, megabytes=1)
    original.client.admin.command("fsync", lock=True)
    shutil.copytree(original.folder, original.folder.with_name("clone"))
    original.client.admin.command("fsyncUnlock")
    clone = new_server("clone", None)
    insert(original, "shop.orders", [{"_id": "later"}])
    ferry.aim(original.uri, clone.uri)
    with failing(clone, ["drop"], errorCode=8):
        ferry.run(*OVERWRITE, code=1)
    ferry.aim(clone.uri, original.uri)
    assert "is not the deployment" in ferry.resume(code=2).err
    ferry.aim(original.uri, clone.uri)
    ferry.resume()
    assert_all_copied(original, clone)


def test_a_finished_job_never_writes_again(ferry, source, target):
    load(source, megabytes=1)
    ferry.run(*OVERWRITE)
    collection(target, "shop.orders").delete_many({"_id": {"$gt": 0}})
    assert "--again" in ferry.run(*OVERWRITE, code=2).err
    assert "finished already" in ferry.resume().err
    ferry.run("--again", code=2)
    assert (len(rows(target, "shop.orders")), ferry.status()["state"]) == (1, "done")
    ferry.run(*OVERWRITE, "--again")
    assert_all_copied(source, target)


def test_a_resume_does_not_drop_what_appeared_after_the_plan(ferry, source, target):
    load(source, megabytes=1)
    insert(target, "shop.orders", [{"_id": "old"}])
    with failing(target, ["drop"], errorCode=8):
        ferry.run(*OVERWRITE, code=1)
    collection(target, "shop.orders").drop()
    insert(target, "shop.orders", [{"_id": "new"}])
    assert "were not there when this job began" in ferry.resume(code=1).err
    assert rows(target, "shop.orders") == [{"_id": "new"}]


def test_the_source_gets_only_oplog_notes(ferry, source):
    load(source, megabytes=6)
    collection(source, "shop.orders").create_index("n")
    oplog = source.client.local.oplog.rs
    last = oplog.find_one(sort=[("$natural", -1)])["ts"]
    ferry.run(*SMALL_CHUNKS)
    written = oplog.find({"ts": {"$gt": last}, "ns": {"$not": {"$regex": "^config"}}})
    assert {entry["op"] for entry in written} == {"n"}


def test_one_process_for_a_job_and_one_job_for_a_collection(ferry, source, target):
    load(source)
    load(source, "other.items", 1)
    with slowed(target, milliseconds=1000, namespace="shop.orders"):
        first = ferry.start(*SMALL_CHUNKS, "--collections", "shop.*")
        ferry.await_chunks()
        ferry.run(*SMALL_CHUNKS, "--collections", "shop.*", code=5)
        ferry.resume(code=5)
        assert "job test is running, and writes shop.orders" in ferry("run", *OVERWRITE, code=2).err
        ferry("run", "--collections", "other.*")
        assert first.running
    first.wait()
    assert_all_copied(source, target)
