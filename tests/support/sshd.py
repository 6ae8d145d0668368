"""A real sshd on loopback, with its own keys, config and known hosts, and an `ssh` that reaches only it."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

HOST = "gpu-server-7"
_PATIENCE = 120

STALLING = """
import dataclasses, os, time
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.remote import channel

def stall(context, settings):
    context.progress(0.5, f"stalled {os.getpid()}")
    while not os.path.exists(os.path.expanduser("~/impatient")):
        time.sleep(0.02)
    channel.SILENCE_SECONDS = 0.2
    time.sleep(600)

PROBES["slices"] = dataclasses.replace(PROBES["slices"], measure=stall)
"""
"""A prelude after which `slices` never ends. The file ~/impatient shortens the wait on a dead link."""

_SERVER = """
ListenAddress 127.0.0.1:{port}
HostKey "{folder}/host_key"
AuthorizedKeysFile "{folder}/user_key.pub"
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
Banner "{folder}/banner"
SetEnv "HOME={folder}/home" "TMPDIR={folder}/tmp" "PATH={folder}/remote-bin:/usr/bin:/bin"
ForceCommand . "{folder}/login"
"""
_CLIENT = """
Host *
    HostName 127.0.0.1
    Port {port}
    IdentityFile "{folder}/{key}"
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile "{folder}/{known}"
    GlobalKnownHostsFile /dev/null
    RequestTTY force
    RemoteCommand tmux attach
"""
_LOGIN = r"""
cd "$HOME"
echo $$ >> ../sessions
printf 'Welcome!\n{"kind": "done"}\n\377\376 no end of line'
echo 'module: loaded' >&2
eval "$SSH_ORIGINAL_COMMAND"
"""


def wait_for(condition):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Server:
    def __init__(self, folder, port):
        self.folder, self.port, self.home = folder, port, folder / "home"

    def configure(self, key="user_key", known="known_hosts", port=None):
        text = _CLIENT.format(folder=self.folder, port=port or self.port, key=key, known=known)
        (self.folder / "ssh_config").write_text(text)

    def install(self, path=None, prelude=""):
        """GemAtlas on the remote PATH, or at this path. `prelude` is Python that runs before it."""
        code = f"{prelude}\nfrom gematlas.app.cli import main\nmain()"
        kept = ("PYTHONPATH", "NUMBA_CACHE_DIR", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        settings = [f"{name}={os.environ[name]}" for name in kept if name in os.environ]
        command = shlex.join(["env", *settings, sys.executable, "-c", code])
        write_script(path or self.folder / "remote-bin" / "gematlas", f'exec {command} "$@"')

    def uninstall(self):
        (self.folder / "remote-bin" / "gematlas").unlink()

    def clients(self):
        return self._ids("clients")

    def processes(self):
        """Every live `ssh` of these tests, and all that their logins started."""
        sessions, clients, alive = self._ids("sessions"), self.clients(), []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                state, _, _, session = stat.read_text().rpartition(")")[2].split()[:4]
                if state != "Z" and (int(session) in sessions or int(stat.parent.name) in clients):
                    alive.append(int(stat.parent.name))
        return alive

    def _ids(self, name):
        return [int(word) for word in (self.folder / name).read_text().split()]


@contextmanager
def running_sshd(folder):
    sshd = shutil.which("sshd", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if not (sshd and shutil.which("ssh") and shutil.which("ssh-keygen") and sys.platform == "linux"):
        pytest.skip("needs Linux with sshd and ssh: install openssh-server and openssh-client")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    for key in ("host_key", "user_key", "other_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    files = {
        "sshd_config": _SERVER.format(folder=folder, port=port),
        "known_hosts": f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}",
        "changed_hosts": f"[127.0.0.1]:{port} {(folder / 'other_key.pub').read_text()}",
        "banner": "Authorised users only\n",
        "login": _LOGIN,
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    for name in ("home", "tmp"):
        (folder / name).mkdir()
    # ssh finds ~/.ssh through the password file, so only an option keeps it from the user's real config.
    ssh = shlex.join([shutil.which("ssh"), "-F", str(folder / "ssh_config")])
    write_script(folder / "local-bin" / "ssh", f'echo $$ >> "{folder}/clients"\nexec {ssh} "$@"')
    command, log = [sshd, "-f", folder / "sshd_config"], folder / "sshd.log"
    if (tried := subprocess.run([*command, "-t"], capture_output=True, text=True)).returncode:
        pytest.skip(f"sshd cannot run as {getpass.getuser()}: {tried.stderr.strip()}")
    with log.open("w") as stream, subprocess.Popen([*command, "-D", "-e"], stderr=stream) as process:
        try:
            wait_for(lambda: "listening" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield Server(folder, port)
        finally:
            process.terminate()


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    """Afterwards, no process and no temporary file may be left on either side."""
    with running_sshd(tmp_path_factory.mktemp("sshd")) as server:
        folder = server.folder
        for name in ("clients", "sessions"):
            (folder / name).touch()
        (folder / "local-tmp").mkdir()
        server.configure()
        server.install()
        monkeypatch.setenv("PATH", str(folder / "local-bin"), prepend=os.pathsep)
        monkeypatch.setenv("TMPDIR", str(folder / "local-tmp"))
        monkeypatch.setattr("tempfile.tempdir", None)
        monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "never")
        yield server
        wait_for(lambda: not server.processes())
        assert not [*(folder / "tmp").iterdir(), *(folder / "local-tmp").iterdir()]


@pytest.fixture(scope="session")
def small_twin(tmp_path_factory):
    """An atlas whose twin is quick to probe."""
    from gematlas.atlas_data.store.atlas_files import save
    from tests.support.planted import small_atlas

    path = tmp_path_factory.mktemp("twin") / "small.h5"
    save(small_atlas("latency"), path)
    return path
