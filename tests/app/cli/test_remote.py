"""`ssh://` devices, through a real sshd on loopback whose login script is noisy."""

import getpass
import json
import os
import signal
import socket

import h5py
import numpy as np
import pytest

from gematlas.app.cli.progress import EventLines
from gematlas.atlas_data import load
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.version import code_digest
from gematlas.engine.devices.opening import open_device
from gematlas.engine.remote import channel, ssh
from gematlas.engine.remote.address import parse_address
from gematlas.engine.run.events import Kind
from gematlas.engine.run.runner import run_probes
from tests.support.atlases import atlas_of
from tests.support.cli import gematlas
from tests.support.sshd import HOST, STALLING, wait_for, write_script


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def probe(device, *arguments):
    outcome = gematlas("probe", *arguments, "--device", device, "-o", "card.h5", "--events")
    events = [json.loads(line) for line in outcome.out.splitlines()]
    assert outcome.status == 0 or events[-1]["kind"] in ("failed", "cancelled")
    return outcome.status, events


def test_a_remote_run_adds_to_an_atlas_what_a_local_run_would(server, small_twin, tmp_path):
    odd = "my $(touch hit); `touch hit` 'x' \"y\" *!\\"
    (server.home / f"{odd}.h5").write_bytes(small_twin.read_bytes())
    server.uninstall()
    server.install(server.home / odd / "gematlas")
    for name in ("card.h5", "local.h5"):
        run_probes(open_device(f"twin:{small_twin}"), ["topology"], tmp_path / name)
    earlier = load("card.h5").records["topology"].run
    arguments = ("latency", "--seed", 7, "--set", "latency.repeats=300")
    assert gematlas("probe", *arguments, "--device", f"twin:{small_twin}", "-o", "local.h5").status == 0

    login = f"{getpass.getuser()}@{HOST}:{server.port}"
    status, events = probe(f"ssh://{login}/twin:{odd}.h5?gematlas=~/{odd}/gematlas", *arguments)

    assert status == 0, events[-1]["message"]
    assert (events[0]["probes"], events[-1]["kind"]) == (["slices", "latency"], "done")
    assert {"started", "progress", "finished"} < {event["kind"] for event in events}
    atlas, local = load("card.h5"), load("local.h5")
    assert atlas.records["topology"].run == earlier
    assert atlas.card.simulated
    assert atlas.knows("l2.latency.near")
    assert atlas.findings == local.findings
    assert atlas.records["latency"].parameters == local.records["latency"].parameters
    for name, array in local.records["slices"].evidence.items():
        np.testing.assert_array_equal(atlas.records["slices"].evidence[name].data, array.data)
    attributes = []
    with h5py.File("card.h5") as file:
        file.visititems(lambda name, node: attributes.append((name, dict(node.attrs))))
    assert not [name for name in (HOST, "127.0.0.1") if name in str(attributes)]
    assert sorted(path.name for path in server.home.iterdir()) == [odd, f"{odd}.h5"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["card.h5", "local.h5"]


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("drop", f"The link to {HOST} was lost."),
        ("silence", f"The link to {HOST} was lost: it stopped answering."),
        ("crash", f"GemAtlas on {HOST} was ended by SIGKILL."),
    ],
)
def test_a_run_that_breaks_off_keeps_the_finished_probes(server, small_twin, monkeypatch, mishap, message):
    server.install(prelude=STALLING)
    show = EventLines.show

    def show_and_meddle(self, event):
        show(self, event)
        if event.kind is not Kind.PROGRESS or not event.message.startswith("stalled"):
            return
        assert list(load("card.h5").records) == ["topology"]
        assert list((server.folder / "tmp").iterdir())
        if mishap == "drop":
            os.kill(server.clients()[0], signal.SIGKILL)
        elif mishap == "crash":
            os.kill(int(event.message.split()[1]), signal.SIGKILL)
        else:
            os.kill(server.clients()[0], signal.SIGSTOP)
            (server.home / "impatient").touch()
            wait_for(lambda: server.processes() == server.clients())
            monkeypatch.setattr(channel, "SILENCE_SECONDS", 0.2)
            monkeypatch.setattr(ssh, "_GRACE_SECONDS", 0.1)

    monkeypatch.setattr(EventLines, "show", show_and_meddle)
    status, events = probe(f"ssh://{HOST}/twin:{small_twin}", "slices")

    assert (status, events[-1]["kind"], events[-1]["message"].split("\n")[0]) == (1, "failed", message)
    assert load("card.h5").knows("topology.sms")
    if mishap == "crash":
        server.install()
        status, events = probe(f"ssh://{HOST}/twin:{small_twin}", "slices")
        assert (status, events[0]["kept"], events[0]["probes"]) == (0, ["topology"], ["slices"])
        assert load("card.h5").knows("topology.sms", "l2.slices")


def test_beats_keep_an_idle_link_alive(monkeypatch):
    monkeypatch.setattr(channel, "_HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(channel, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(channel, "SILENCE_SECONDS", 0.5)
    reading, writing = os.pipe()
    looped, polls = channel.Channel(open(reading, "rb", 0), open(writing, "wb", 0)), iter(range(99))  # noqa: PTH123, SIM115
    content = os.urandom(100_000)
    assert looped.receive(lambda: next(polls) == 15 and looped.send("late", content)) == ("late", content)
    looped.close()


def test_another_cards_atlas_is_left_as_it_is(server, small_twin, tmp_path):
    atlas_files.save(atlas_of(), "card.h5")
    before = (tmp_path / "card.h5").read_bytes()
    status, events = probe(f"ssh://{HOST}/twin:{small_twin}")
    assert status == 1
    assert "card.h5 is the atlas of another card" in events[-1]["message"]
    assert (tmp_path / "card.h5").read_bytes() == before


def failure(device=f"ssh://{HOST}/0"):
    outcome = gematlas("probe", "--device", device, "-o", "card.h5")
    assert (outcome.status, os.listdir()) == (1, [])  # noqa: PTH208
    return outcome.err


def test_a_failure_over_there_names_the_machine(server):
    assert f"On {HOST}: absent.h5 does not exist" in failure(f"ssh://{HOST}/twin:absent.h5")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": "other_key"}, f"{HOST} refused the login"),
        ({"known": "no_hosts"}, f"The host key of {HOST} is not known"),
        ({"known": "changed_hosts"}, f"The host key of {HOST} has changed"),
    ],
)
def test_ssh_decides_who_is_trusted(server, monkeypatch, change, message):
    monkeypatch.setattr(os, "isatty", lambda descriptor: False)
    server.configure(**change)
    assert message in failure()
    assert not (server.folder / "no_hosts").exists()
    assert not (server.folder / "sessions").read_text()


def test_a_machine_that_does_not_answer(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server.configure(port=deaf.getsockname()[1])
        said = failure()
    assert f"could not connect to {HOST}" in said
    assert "Connection refused" in said


def test_a_missing_or_other_install_is_named(server):
    server.uninstall()
    assert f"GemAtlas is not installed on {HOST}" in failure()
    assert "There is no program ~/g on" in failure(f"ssh://{HOST}/0?gematlas=~/g")

    write_script(server.home / "g", "echo 'No module named numpy' >&2; exit 1")
    said = failure(f"ssh://{HOST}/0?gematlas=~/g")
    assert "ended with status 1 before it answered" in said
    assert said.endswith("No module named numpy\n")

    server.install(
        prelude="from gematlas.atlas_data.util import version\nversion.installed_version = lambda: '9.9'"
    )
    assert f"{HOST} has GemAtlas 9.9" in failure()

    server.install(
        prelude="from gematlas.atlas_data.util import version\nversion.code_digest = lambda: 'other'"
    )
    assert "its code differs (other there" in failure()


def test_the_digest_of_the_code_follows_every_source_and_nothing_else(tmp_path):
    def digest(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return code_digest.__wrapped__(tmp_path)

    first = digest("engine/probes/a.py", b"x = 1\n")
    assert digest("engine/probes/a.py", b"x = 1\r\n") == digest("engine/__pycache__/a.pyc", b"") == first
    changes = [("engine/probes/a.py", b"x = 2\n"), ("kernels/a.cu", b""), ("atlas_data/b.py", b"")]
    assert len({first, *(digest(*change) for change in changes)}) == 4


def test_no_ssh_client(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Install the OpenSSH client" in failure()


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "-v/0",
        "-v@a/0",
        "me@-v/0",
        "a b/0",
        "a;b/0",
        "$(a)/0",
        "a%h/0",
        "a:0/0",
        "a:x/0",
        "a/gpu",
        "a/0\nb",
    ]
    + [f"a/0?{query}" for query in ("gematlas=", "gematlas=-c", "path=b")],
)
def test_a_bad_name_never_reaches_ssh(monkeypatch, rest):
    monkeypatch.setattr(ssh, "ssh_command", lambda address: pytest.fail("ssh would have been started"))
    assert gematlas("probe", "--device", f"ssh://{rest}", "-o", "card.h5").status == 2


@pytest.mark.parametrize(
    ("name", "login", "device"),
    [
        ("ssh://lab", ["--", "lab"], "cuda:0"),
        (
            " SSH://me@corp.example@lab-1.example:2222/3/ ",
            ["-l", "me@corp.example", "-p", "2222", "--", "lab-1.example"],
            "cuda:3",
        ),
        ("ssh://[::1]/cuda:1?gematlas=/opt/my tools/g", ["--", "::1"], "cuda:1"),
    ],
)
def test_only_the_login_is_on_sshs_command_line(name, login, device):
    address = parse_address(name)
    plain = ssh.ssh_command(parse_address("ssh://other"))
    assert ssh.ssh_command(address) == [*plain[:-3], *login, plain[-1]]
    assert address.device == device
    assert parse_address(address.naming(device)) == address


@pytest.mark.parametrize("command", [["verify", "h100"], ["replay", "h100", "A B A?"]])
def test_verify_and_replay_refuse_a_remote_device(command):
    outcome = gematlas(*command, "--device", f"ssh://{HOST}/0")
    assert outcome.status == 2
    assert "Only `probe` and `devices`" in outcome.err
