"""Promises 2 and 4: a chunk is done only with proof."""

import pytest

from support.compare import assert_all_copied, collection, insert
from support.faults import SMALL_CHUNKS, failing, load, slowed, stand_ins
from support.servers import wait_for

COUNTS = "printf '2027-01-01T00:00:00.000+0000\\t%s\\n' '{}' >&2"
DOCUMENT_BYTES = 2031


@pytest.fixture(autouse=True)
def data(source):
    load(source, megabytes=8)


def first_documents(count):
    return f'"$real" "$@" 2>/dev/null | head -c {count * DOCUMENT_BYTES}'


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (f"{first_documents(5)}; exit 1", "mongodump exited with code 1"),
        (f"{first_documents(5)}; kill -9 $$", "mongodump was killed by signal 9"),
        (f"{first_documents(5)}; exit 0", "without giving its count"),
        (f"{first_documents(5)}; {COUNTS.format('dumped 9 documents')}", "but gave 5;"),
        (f"{first_documents(5)} | head -c -1; {COUNTS.format('dumped 5 documents')}", "cut short"),
    ],
    ids=["fails", "killed", "silent", "miscounts", "truncates"],
)
@pytest.mark.engine("tools")
def test_a_bad_dump_is_dumped_again(ferry, source, target, tmp_path, fault, message):
    run = ferry.run(*SMALL_CHUNKS, *stand_ins(tmp_path / "tools", mongodump=fault), "--json")
    (entry,) = run.json["collections"]
    assert message in run.err
    assert entry["chunks_by_tools"] == entry["chunks_total"]
    assert_all_copied(source, target)


@pytest.mark.engine("tools")
def test_a_real_dump_that_loses_its_cursor(ferry, source, target):
    with failing(source, ["getMore"], {"times": 2}, errorCode=43, appName="mongodump"):
        assert ferry.run(*SMALL_CHUNKS).err.count("mongodump exited with code 1") == 2
    assert_all_copied(source, target)


def restored(written, failed):
    line = f"{written} document(s) restored successfully. {failed} document(s) failed to restore."
    return COUNTS.format(line)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (restored(10, 3), "could not write 3 documents"),
        (restored(10, 0), "wrote 10 of the"),
        ("exit 0", "without giving its count"),
        ('"$real" "$@"; kill -9 $$', "killed by signal 9"),
    ],
    ids=["failures", "miscounts", "silent", "killed"],
)
@pytest.mark.engine("tools")
def test_a_bad_restore_is_finished_by_the_driver(ferry, source, target, tmp_path, fault, message):
    run = ferry.run(*SMALL_CHUNKS, *stand_ins(tmp_path / "tools", mongorestore=fault), "--json")
    assert message in run.err
    assert run.json["collections"][0]["chunks_repeated"] == 1
    assert_all_copied(source, target)


def test_a_write_that_no_majority_confirms_is_not_done(ferry, source, target):
    error = {"code": 64, "errmsg": "waiting for replication timed out"}
    with failing(target, ["insert"], writeConcernError=error):
        run = ferry.run(*SMALL_CHUNKS, "--retries", 0, "--json", code=3)
    assert collection(target, "shop.orders").count_documents({}) > 0
    assert run.json["chunks_done"] == 0
    ferry.resume()
    assert_all_copied(source, target)


def test_a_duplicate_key_does_not_hide_a_write_concern_error(ferry, source, target):
    early = list(collection(source, "shop.orders").find({"_id": {"$mod": [50, 0]}}))
    error = {"code": 64, "errmsg": "waiting for replication timed out"}
    with slowed(source, ["find"], 2000) as reads:
        run = ferry.start(*SMALL_CHUNKS, "--partitioner", "sample", "--retries", 0, "--json")
        wait_for(reads, "the first read")
        collection(target, "shop.orders").insert_many(early)
        with failing(target, ["insert"], writeConcernError=error):
            run.wait(3)
    assert ("code 1: Failed:" if ferry.engine == "tools" else "a majority") in run.err
    assert run.json["chunks_done"] == 0
    ferry.resume("--retries", 1)
    assert_all_copied(source, target)


def test_the_uri_cannot_weaken_durability(ferry, source, target):
    insert(source, "shop.tiny", [{}])
    ferry.aim(source.uri, target.uri + "&w=0&journal=false&wtimeoutMS=1")
    target.client.shop.command("profile", 2)
    ferry.run(*SMALL_CHUNKS)
    target.client.shop.command("profile", 0)
    writes = target.client.shop.system.profile.find({"command.insert": {"$exists": True}})
    assert {(write["appName"], write["command"]["writeConcern"]["w"]) for write in writes} == {
        ("mongorestore" if ferry.engine == "tools" else "mongoferry", "majority"),
        ("mongoferry", "majority"),
    }


def test_slow_commands_outlast_the_uris_socket_timeout(ferry, source, target):
    load(source, "shop.tiny", 1)
    collection(source, "shop.orders").create_index("n")
    ferry.aim(source.uri + "&socketTimeoutMS=1", target.uri + "&socketTimeoutMS=1")
    with slowed(target, ["createIndexes"], 1500), slowed(source, ["find"], 1200):
        assert "trying again" not in ferry.run().err
    assert_all_copied(source, target)


@pytest.mark.engine("tools")
def test_a_tool_that_always_fails_ends_with_its_words(ferry, tmp_path):
    fault = COUNTS.format("Failed: the disk is on fire") + "; exit 1"
    tools = stand_ins(tmp_path / "tools", times=99, mongodump=fault)
    run = ferry.run(*tools, "--retries", 1, code=1)
    assert "mongodump exited with code 1: Failed: the disk is on fire" in run.err.split("error:")[1]
    assert not (ferry.folder / "spool").exists()
