"""Finding and installing mongo-tools: the real ones, packed here and served over HTTPS."""

import contextlib
import functools
import hashlib
import http.server
import io
import json
import os
import select
import shutil
import socket
import ssl
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

from support.compare import assert_all_copied
from support.faults import SMALL_CHUNKS, load, stand_ins
from support.ferry import PROGRAM
from support.servers import program

pytestmark = pytest.mark.engine("tools")

TOOLS = ("mongodump", "mongorestore")


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Files(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/moved/"):
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved/"))
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


class Proxy(Files):
    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            with contextlib.suppress(OSError):
                while block := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(block)


@contextlib.contextmanager
def serving(handler, tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.tunnels = []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def site(tmp_path_factory, certificate):
    folder = tmp_path_factory.mktemp("site")
    with (
        zipfile.ZipFile(folder / "tools.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed,
        tarfile.open(folder / "tools.tgz", "w:gz", compresslevel=1, dereference=True) as tarred,
    ):
        for tool in TOOLS:
            # Written without a mode, as on Windows.
            packed.writestr(f"tools-1/bin/{tool}", Path(program(tool)).read_bytes())
            tarred.add(program(tool), f"tools-2/bin/{tool}")
    listed = {"tools.zip": sha256(folder / "tools.zip"), "tools.tgz": "0" * 64}
    downloads = [
        {"archive": {"url": f"https://vendor.invalid/db/{name}", "sha256": digest}}
        for name, digest in listed.items()
    ]
    (folder / "feed.json").write_text(json.dumps({"versions": [{"downloads": downloads}]}))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    with serving(functools.partial(Files, directory=folder), tls) as server:
        server.folder, server.url = folder, f"https://127.0.0.1:{server.server_port}"
        yield server


@pytest.fixture
def installed(ferry, tmp_path, site, certificate):
    """A copy of the program outside the checkout, on a host with no tools."""
    (tmp_path / "opt" / "bin").mkdir(parents=True)
    ferry.program = [shutil.copy(PROGRAM, tmp_path / "opt" / "bin")]
    ferry.environment.update(
        PATH=str(tmp_path / "nothing"),
        MONGOFERRY_TOOLS_URL=f"{site.url}/tools.zip",
        MONGOFERRY_TOOLS_FEED=f"{site.url}/feed.json",
        MONGOFERRY_TOOLS_CA=str(certificate[0]),
    )
    return ferry


def assert_nothing_installed(ferry):
    assert "tools install" in ferry("tools", "path", code=1).err
    assert [path.name for path in ferry.home.rglob("*") if path.is_file()] in ([], ["lock"])


def test_a_run_downloads_the_tools_once(installed, source, target):
    load(source, megabytes=6)
    run = installed.run(*SMALL_CHUNKS, "--json")
    assert "installed mongo-tools" in run.err
    assert run.json["collections"][0]["chunks_by_tools"] > 1
    assert_all_copied(source, target)
    assert installed("tools", "path").out.startswith(str(installed.home / "tools"))
    target.clear()
    assert "download" not in installed.run("--again").err


def test_a_failed_download_comes_before_any_write(installed, site, source, target):
    load(source, megabytes=6)
    run = installed.run("--tools-url", f"{site.url}/tools.tgz", code=2)
    assert f"where {'0' * 64} was expected" in run.err
    assert target.databases() == []


def test_the_order_is_folder_then_cache_then_path(installed, site, tmp_path):
    on_path = stand_ins(tmp_path / "on-path")[1]
    installed.environment["PATH"] = str(on_path)
    assert installed("tools", "path").out == f"{on_path}\n"
    cached = installed("tools", "install", site.folder / "tools.tgz").out
    assert installed("tools", "path").out == cached != f"{on_path}\n"
    given = stand_ins(tmp_path / "given")
    assert installed("tools", "path", *given).out == f"{given[1]}\n"


def test_a_checkout_has_its_own_cache(installed, tmp_path):
    (tmp_path / "opt" / "tools-cache").mkdir()
    (tmp_path / "opt" / "tools-cache" / "README.md").touch()
    (tmp_path / "opt" / "CMakeLists.txt").touch()
    assert installed("tools", "install").out.startswith(str(tmp_path / "opt" / "tools-cache"))


def test_a_given_hash_a_redirect_and_a_proxy(installed, site):
    url = f"{site.url}/moved/{site.url}/tools.tgz"
    digest = ("--tools-sha256", sha256(site.folder / "tools.tgz").upper())
    with serving(Proxy) as proxy:
        address = f"http://127.0.0.1:{proxy.server_port}"
        installed("tools", "install", url, *digest, "--tools-proxy", address)
        by_flag = len(proxy.tunnels)
        installed.environment["https_proxy"] = address
        installed("tools", "install", url, *digest)
        assert 0 < by_flag < len(proxy.tunnels)


def test_downloads_that_cannot_be_trusted(installed, site):
    def refusal(*words):
        return installed("tools", "install", *words, code=2).err

    right = ("--tools-sha256", sha256(site.folder / "tools.zip"))
    plain = f"http://127.0.0.1:{site.server_port}/tools.zip"
    assert "was expected" in refusal("--tools-sha256", "a" * 64)
    assert "was expected" in refusal(site.folder / "tools.tgz", *right)
    assert "64 hexadecimal digits" in refusal("--tools-sha256", "abc")
    assert "does not list other.zip" in refusal(f"{site.url}/other.zip")
    assert "https://" in refusal(plain, *right)
    assert "only https://" in refusal(f"{site.url}/moved/{plain}", *right)
    assert "--tools-ca" in refusal(
        site.url.replace("127.0.0.1", "localhost") + "/tools.zip", *right
    )
    signed = site.url.replace("//", "//me:Hunter2@") + "/none.zip?token=Hunter2"
    assert "404" in refusal(signed, *right)
    assert "Hunter2" not in installed.started[-1].err
    del installed.environment["MONGOFERRY_TOOLS_CA"]
    assert "--tools-ca" in refusal(*right)
    assert_nothing_installed(installed)


def test_a_bad_archive_leaves_the_installed_tools_alone(installed, site, tmp_path):
    good = installed("tools", "install", site.folder / "tools.zip").out
    packed, tarred = ((site.folder / name).read_bytes() for name in ("tools.zip", "tools.tgz"))
    empty, wrong = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(empty, "w") as first, zipfile.ZipFile(wrong, "w") as second:
        first.writestr("readme", "")
        for tool in TOOLS:
            second.writestr(tool, "MZ for another system")
    cases = [
        (packed[: len(packed) // 2], "damaged"),
        (packed[:99999] + bytes(64) + packed[99999 + 64 :], "damaged"),
        (tarred[: len(tarred) // 2], "damaged"),
        (b"<html>Sign in</html>", "not a ZIP or tgz"),
        (empty.getvalue(), "does not hold mongodump"),
        (wrong.getvalue(), "does not run here"),
    ]
    for content, message in cases:
        (tmp_path / "bad").write_bytes(content)
        assert message in installed("tools", "install", tmp_path / "bad", code=2).err
    assert installed("tools", "path").out == good
    assert len(os.listdir(installed.home / "tools")) == 3


def entry(name, kind=tarfile.REGTYPE, link=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, link
    return info


def test_paths_and_links_that_leave_the_folder(installed, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    cases = [
        [entry("../../../../outside/file")],
        [entry(f"{outside}/file")],
        [entry("a\\..\\..\\file")],
        [entry("link", tarfile.SYMTYPE, str(outside)), entry("link/file")],
        [entry("a/link", tarfile.SYMTYPE, "../../x")],
        [entry("here", tarfile.SYMTYPE, "."), entry("up", tarfile.SYMTYPE, "here/..")],
        [entry("hard", tarfile.LNKTYPE, "../lock")],
    ]
    for entries in cases:
        with tarfile.open(tmp_path / "bad.tgz", "w:gz") as archive:
            for info in entries:
                archive.addfile(info)
        assert (
            "outside the folder" in installed("tools", "install", tmp_path / "bad.tgz", code=2).err
        )
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("../../../../outside/file", "")
    assert "outside the folder" in installed("tools", "install", tmp_path / "bad.zip", code=2).err
    assert os.listdir(outside) == []
    assert_nothing_installed(installed)


def test_a_full_disk_while_installing(installed, site, small_disk):
    installed.home = small_disk("4m")
    installed.environment["MONGOFERRY_HOME"] = str(installed.home)
    for origin in ((), (site.folder / "tools.zip",)):
        assert "free some space" in installed("tools", "install", *origin, code=2).err
    assert_nothing_installed(installed)
