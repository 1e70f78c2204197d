"""Promise 7, and URIs that mean the same to the driver and to the tools."""

import contextlib
import stat

import psutil
import pytest

from support.accounts import PASSWORD, assert_no_secret, uri
from support.compare import assert_all_copied, collection, insert
from support.faults import SMALL_CHUNKS, load, slowed, stand_ins
from support.ferry import json_list
from support.servers import free_port, wait_for


@pytest.mark.engine("tools")
def test_passwords_reach_the_tools_and_nothing_else(ferry, locked):
    source = locked("source", "readAnyDatabase")
    target = locked("target", "readWriteAnyDatabase", "dbAdminAnyDatabase")
    load(source)
    load(source, "other.tiny", 1)
    source.client.shop.command("collMod", "orders", validator={"never": 1})
    absent = f"127.0.0.1:{free_port()}"
    rest = f",{absent}/admin?replicaSet=rs&compressors=zlib&connectTimeoutMS=3000&appName=a+b"
    ferry.aim(uri(source, rest=rest), "unused")
    with slowed(target):
        run = ferry.start(*SMALL_CHUNKS, "--target", uri(target, rest="/x?authSource=admin"))
        ferry.await_chunks(3)
        visible = [str(psutil.Process(run.process.pid).cmdline())]

        def look_at_tools():
            for child, words in run.children():
                with contextlib.suppress(psutil.NoSuchProcess):
                    visible.append(str(words) + str(child.environ()))
            return len(visible) > 1

        wait_for(look_at_tools, "a tool")
        run.kill()
    assert "Hunter2" not in "".join(visible)
    assert_no_secret(ferry)
    for path in (ferry.folder, *ferry.folder.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path

    del ferry.environment["MONGOFERRY_TARGET"]
    assert "put its URI in MONGOFERRY_TARGET" in ferry.resume(code=2).err
    second = ferry.resume("--target", uri(target), "--json")
    assert second.json["collections"][0]["chunks_by_tools"] >= 3
    assert "warning" not in run.err + second.err
    assert_all_copied(source, target)
    assert_no_secret(ferry)


@pytest.mark.engine("tools")
def test_refusals_quote_no_password(ferry, locked, target, tmp_path):
    source = locked("source", {"role": "read", "db": "shop"})
    load(source, megabytes=6)
    cases = {
        uri(source, "Hunter2 is wrong"): "check the user, the password and authSource",
        source.uri: "put a user and a password in the source URI",
        uri(source): "name the databases",
        f"mongodb://ferry:Hunter2@x@{source.address}/": "must be escaped",
        f"mongodb://ferry:Hunter2/x@{source.address}/": "must be escaped",
        f"mongodb://ferry:Hunter2?x@{source.address}/": "must be escaped",
        f"mongodb://ferry:Hunter2:x@{source.address}/": "must be escaped",
        f"mongodb://ferry:Hunter2%zz@{source.address}/": "must be escaped",
        "mongodb://127.0.0.1:1/Hunter2?x=y@host/": "must be escaped",
        f"mongo://ferry:Hunter2@{source.address}/": "does not begin with mongodb://",
        f"mongodb://ferry:Hunter2@127.0.0.1:{free_port()}/": "cannot reach the source",
    }
    for text, message in cases.items():
        ferry.aim(text, target.uri)
        assert message in ferry.run(code=2).err
    ferry("run", uri(source), code=2)
    ferry("run", f"--sorce={uri(source)}", code=2)
    ferry("resume", uri(source), code=2)
    ferry(uri(source), code=2)

    ferry.aim(uri(source), target.uri)
    (tmp_path / "words").write_text(f"no luck with {uri(source)} or {PASSWORD}\n")
    tools = stand_ins(tmp_path / "tools", mongodump=f"cat {tmp_path}/words >&2; exit 1")
    assert "no luck with *** or ***" in ferry.run("--collections", "shop.*", *tools).err
    assert_no_secret(ferry)


def test_a_missing_privilege_is_named(ferry, source, locked):
    target = locked("target", "readAnyDatabase")
    load(source, megabytes=1)
    ferry.aim(source.uri, uri(target))
    assert "user ferry lacks the privilege insert on shop.orders" in ferry.run(code=2).err


def test_logs_quote_no_field_values(ferry, source, target):
    load(source, megabytes=6)
    collection(source, "shop.orders").update_one(
        {"_id": 9}, {"$set": {"place": "Hunter2\nHunter2"}}
    )
    insert(source, "shop.words", [{"text": "a", "language": "Hunter2"}])
    collection(target, "shop.orders").create_index([("place", "2dsphere")])
    collection(target, "shop.words").create_index([("text", "text")])
    assert "could not copy shop.orders, shop.words" in ferry.run(*SMALL_CHUNKS, code=1).err
    assert_no_secret(ferry)


@pytest.mark.engine("tools")
def test_tls_is_checked_alike_by_both(ferry, source, new_server, certificate, tmp_path):
    pem, key = certificate
    (tmp_path / "server.pem").write_text(pem.read_text() + key.read_text())
    tls = ("--tlsMode", "preferTLS", "--tlsCertificateKeyFile", tmp_path / "server.pem")
    trust = ("--tlsCAFile", pem, "--tlsAllowConnectionsWithoutCertificates")
    target = new_server("tls", None, (*tls, *trust))
    load(source, megabytes=6)

    def run(host, options, code=0):
        target.clear()
        ferry.aim(source.uri, f"mongodb://{host}:{target.port}/?tls=true{options}")
        return ferry.run(*SMALL_CHUNKS, "--again", "--json", code=code)

    assert "cannot reach the target" in run("127.0.0.1", "", 2).err
    assert "cannot reach the target" in run("localhost", f"&tlsCAFile={pem}", 2).err
    for options in (f"&tlsCAFile={pem}", "&tlsAllowInvalidCertificates=true"):
        (entry,) = run("127.0.0.1", options).json["collections"]
        assert entry["chunks_by_tools"] == entry["chunks_total"]
    loose = run("localhost", f"&tlsCAFile={pem}&tlsAllowInvalidHostnames=true")
    assert "cannot skip the host name check alone" in loose.err
    assert_all_copied(source, target)


def test_a_filter_that_fails_on_a_value_does_not_quote_it(ferry, source):
    load(source, megabytes=6)
    collection(source, "shop.orders").update_one({"_id": 9}, {"$set": {"n": "Hunter2"}})
    entries = json_list(("shop.orders", {"Filter": {"$expr": {"$gt": [{"$toInt": "$n"}, 5]}}}))
    run = ferry.run(*SMALL_CHUNKS, "--collections", entries, code=1)
    assert "Failed to parse number ..." in run.err
    assert "trying again" not in run.err
    assert_no_secret(ferry)


def test_a_password_in_any_option_is_not_saved(ferry, source, target):
    load(source, megabytes=6)
    ferry.aim(source.uri + "&proxyPassword=Hunter2", target.uri + "&password=Hunter2")
    ferry.run("--json")
    assert_no_secret(ferry)
