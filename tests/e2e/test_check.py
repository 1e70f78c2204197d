"""What can be learned before a job writes: check, and --simulate."""

import pytest

from support.accounts import PASSWORD, assert_no_secret, uri
from support.compare import assert_all_copied, collection, command, documents, insert, namespaces
from support.faults import ONE_BY_ONE, SMALL_CHUNKS, interrupt, load, slowed
from support.ferry import JOB, by_namespace, json_list
from support.servers import free_port


def found(run, level="error"):
    return [finding["message"] for finding in run.json["findings"] if finding["level"] == level]


def assert_each_once(messages, *parts):
    assert [sum(part in message for message in messages) for part in parts] == [1] * len(parts)
    assert len(messages) == len(parts), messages


def last_write(server):
    """The server's own periodic notes apart."""
    others = {"o.msg": {"$ne": "periodic noop"}, "ns": {"$not": {"$regex": "^config"}}}
    return server.client.local["oplog.rs"].find_one(others, sort=[("$natural", -1)])["ts"]


def test_check_gives_the_plan_of_the_run_and_changes_nothing(ferry, source, target):
    count = load(source)
    insert(source, "shop.tiny", [{"_id": 1}])
    insert(target, "shop.tiny", [{"_id": "precious"}])
    flags = (*SMALL_CHUNKS, "--overwrite", "--collections", "shop.*")
    before = last_write(source), last_write(target)
    checked, text = ferry("check", *flags, "--json"), ferry("check", *flags).out
    assert (last_write(source), last_write(target)) == before
    assert not ferry.home.exists()
    notes = "\n".join(found(checked, "info"))
    assert notes.count("is MongoDB 8.0") == 2
    assert "--overwrite drops shop.tiny, with about 1 document" in notes
    assert ("mongo-tools 100." in notes, "the spool in" in notes) == (ferry.engine == "tools",) * 2
    planned = by_namespace(checked.json)["shop.orders"]
    assert (planned["documents_total"], planned["through"]) == (count, ferry.engine)
    assert f"{count:,}" in text
    assert "A run can start" in text
    ran = by_namespace(ferry.run(*flags, "--json").json)["shop.orders"]
    assert (ran["chunks_total"], ran["bytes_copied"]) == (
        planned["chunks_total"],
        planned["bytes_total"],
    )


@pytest.mark.engine("tools")
def test_every_finding_comes_at_once_from_check_and_from_run(ferry, source, target, tmp_path):
    load(source)
    command(source, "shop.view", "create", viewOn="orders", pipeline=[])
    insert(source, "shop.tiny", [{}])
    insert(target, "shop.orders", [{}])
    (tmp_path / "file").touch()
    wanted = json_list(
        *("shop.orders", "shop.absent", "shop.lost"),
        ("shop.view", {"Filter": {"n": 1}}),
        ("shop.tiny", {"Filter": {"n": {"$nonsense": 1}}, "TargetDatabaseName": "local"}),
    )
    flags = (
        "--collections",
        wanted,
        "--tools-dir",
        tmp_path,
        "--spool-dir",
        tmp_path / "file" / "x",
    )
    errors = found(ferry("check", *flags, "--json", code=2))
    assert_each_once(
        errors,
        *("shop.absent", "shop.lost", "cannot carry shop.view", "local belongs to the server"),
        *("filter of shop.tiny is refused", "already holds documents in shop.orders"),
        *("does not hold both", "not a directory"),
    )
    refusal = ferry.run(*flags, code=2).err
    assert [error for error in errors if error not in refusal] == []
    assert namespaces(target) == ["shop.orders"]


@pytest.mark.engine("driver")
def test_both_sides_are_tried(ferry, source, target, locked):
    insert(source, "shop.tiny", [{}])
    nowhere = f"mongodb://127.0.0.1:{free_port()}"
    ferry.aim(uri(locked("source"), "Hunter2 wrong"), nowhere)
    run = ferry("check", "--upsert", "--json", code=2)
    assert_each_once(found(run), "goes with --append", "sign in to the source", "reach the target")
    ferry.aim(source.uri, target.uri + "&tls=true")
    run = ferry("check", "--json", code=2)
    # The driver's own words depend on how the server hangs up.
    assert_each_once(found(run), "cannot reach the target")
    assert "tls in the target URI" in run.out
    assert list(by_namespace(run.json)) == ["shop.tiny"]
    assert_no_secret(ferry)


def grant(server, *actions, **resource):
    privileges = [{"resource": {"db": "shop", "collection": "", **resource}, "actions": actions}]
    server.client.admin.command("grantPrivilegesToRole", "own", privileges=privileges)


def test_missing_privileges_are_named_and_are_all_that_is_needed(ferry, locked):
    source, target = locked("source"), locked("target")
    for server in (source, target):
        server.client.admin.command("createRole", "own", privileges=[], roles=[])
        server.client.admin.command("grantRolesToUser", "ferry", roles=["own"])

    load(source, megabytes=6)
    collection(source, "shop.orders").create_index("n")
    command(source, "shop.orders", "collMod", validator={"never": 1})
    command(source, "shop.ring", "create", capped=True, size=4096)
    command(source, "shop.view", "create", viewOn="orders", pipeline=[])
    insert(target, "shop.orders", [{"_id": "precious"}])
    ferry.aim(uri(source), uri(target))
    flags = (*SMALL_CHUNKS, "--overwrite", "--collections", "shop.*")
    named = set()
    while (run := ferry.launch("check", *flags, "--json")).process.wait() != 0:
        ferry.run(*flags, code=2)
        assert len(documents(target, "shop.orders")) == 1
        for error in found(run.wait(2)):
            if "cannot list the" in error:
                continue
            side, action = error.split()[1], error.split()[7]
            assert (side, action) not in named
            named.add((side, action))
            grant({"source": source, "target": target}[side], action)
    assert {action for side, action in named if side == "target"} == {
        *("find", "listIndexes", "insert", "createCollection", "convertToCapped", "createIndex"),
        *("dropCollection", "bypassDocumentValidation", "listCollections"),
    }
    ferry.run(*flags)
    assert_all_copied(source, target)


@pytest.mark.engine("driver")
def test_privileges_that_a_server_does_not_enforce_are_not_asked_for(ferry, source, new_server):
    target = new_server("open")
    target.client.admin.command("createUser", "ferry", pwd=PASSWORD, roles=[])
    insert(source, "shop.tiny", [{}])
    ferry.aim(source.uri, uri(target))
    ferry.run()
    assert_all_copied(source, target)


@pytest.mark.engine("tools")
def test_check_neither_downloads_tools_nor_overlooks_a_small_spool(ferry, source, small_disk):
    load(source)
    ferry.environment["PATH"] = "/nowhere"
    run = ferry("check", "--spool-dir", small_disk("4m") / "new", "--json")
    assert_each_once(
        found(run, "warning"), "would download them", "may hold 2.0 MB, of 4.0 MB free"
    )


@pytest.mark.engine("driver")
def test_check_knows_the_job_of_that_name(ferry, source, target):
    load(source)
    interrupt(ferry, target)
    ferry("check", "--job", JOB, *SMALL_CHUNKS)
    assert "cannot carry on" in ferry("check", "--job", JOB, code=2).out
    ferry.resume()
    assert "has finished" in ferry("check", "--job", JOB, code=2).out


def test_a_simulation_reads_everything_and_needs_no_target(ferry, source, target):
    load(source)
    collection(source, "shop.orders").create_index("n")
    command(source, "shop.view", "create", viewOn="orders", pipeline=[])
    insert(source, "shop.tiny", [{"n": n} for n in range(10)])
    wanted = ("--collections", json_list("shop.*", ("shop.tiny", {"Filter": {"n": {"$lt": 3}}})))
    read = documents(source, "shop.orders") + documents(source, "shop.tiny", {"n": {"$lt": 3}})
    before = last_write(source), last_write(target)
    assert "a second. It wrote nothing." in ferry.run("--simulate", *wanted).out
    del ferry.environment["MONGOFERRY_TARGET"]
    report = ferry.run("--simulate", *SMALL_CHUNKS, *wanted, "--json").json
    assert (last_write(source), last_write(target)) == before
    assert (report["documents_copied"], report["bytes_copied"]) == (len(read), sum(map(len, read)))
    assert (report["simulated"], report["bytes_per_second"] > 0) == (True, True)
    ferry.assert_own_route(by_namespace(report)["shop.orders"])
    ferry.run("--target", target.uri)
    assert_all_copied(source, target)
    assert "is a real one" in ferry.run("--simulate", "--again", code=2).err


def test_a_resumed_simulation_stays_one(ferry, source, target):
    count = load(source)
    with slowed(source, ["find"], 300):
        run = ferry.start("--simulate", *SMALL_CHUNKS, *ONE_BY_ONE)
        ferry.await_chunks()
        run.kill()
    assert ferry.resume("--json").json["documents_copied"] == count
    assert namespaces(target) == []
