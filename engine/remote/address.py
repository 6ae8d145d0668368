"""Parses the name of a remote device, `ssh://[USER@]HOST[:PORT][/DEVICE][?gematlas=PATH]`."""

import re
from dataclasses import dataclass

from gematlas.atlas_data.util.errors import GemAtlasError

DEFAULT_PROGRAM = "gematlas"
_SCHEME = "ssh://"
_PROGRAM_FOLLOWS = "?gematlas="
# ssh hands the user and the host to the shell that runs a ProxyCommand, so only plain names may pass.
_LOGIN = re.compile(
    r"(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[0-9A-Fa-f:.]+)\])"
    r"(?::(?P<port>\d{1,5}))?",
    re.ASCII,
)
_DEVICE = re.compile(r"(?:cuda:)?(?P<index>\d{1,4})/?|twin:.+", re.ASCII | re.IGNORECASE)


class RemoteError(GemAtlasError):
    """The other machine cannot be reached, or its GemAtlas failed."""


@dataclass(frozen=True)
class Address:
    login: str
    """It is `[USER@]HOST[:PORT]`, as the user gave it."""
    user: str | None
    host: str
    port: int | None
    device: str
    """It is the value of `--device` on that machine."""
    program: str

    def naming(self, device: str) -> str:
        """Returns the `ssh://` name for a device of that machine."""
        return remote_name(self.login, self.program, device.removeprefix("cuda:"))


def is_remote(name: str) -> bool:
    return name.strip().lower().startswith("ssh:")


def remote_name(login: str, program: str = "", device: str = "0") -> str:
    query = "" if program in ("", DEFAULT_PROGRAM) else _PROGRAM_FOLLOWS + program
    return f"{_SCHEME}{login}/{device}{query}"


def parse_address(name: str) -> Address:
    def refused(reason: str) -> RemoteError:
        return RemoteError(f"{name!r} is not a remote device: {reason}.")

    text = name.strip()
    if not text.lower().startswith(_SCHEME) or not text.isprintable():
        raise refused("write it as ssh://HOST/0 or ssh://USER@HOST:PORT/0")
    place, named, program = text[len(_SCHEME) :].partition(_PROGRAM_FOLLOWS)
    if named and program[:1] in ("", "-"):
        raise refused(f"a path must follow {_PROGRAM_FOLLOWS}")
    login, _, device = place.partition("/")
    if not (parts := _LOGIN.fullmatch(login)):
        raise refused(
            "give [USER@]HOST[:PORT], with names of letters, digits, '.', '_' and '-' that do not start "
            "with '.' or '-'. A Host entry in your ssh config can stand for any other"
        )
    port = int(parts["port"]) if parts["port"] else None
    if port is not None and not 0 < port < 2**16:
        raise refused("ports go from 1 to 65535")
    if not (which := _DEVICE.fullmatch(device or "0")):
        raise refused(f"after the host come /N for a card or /twin:ATLAS, and perhaps {_PROGRAM_FOLLOWS}PATH")
    device = f"cuda:{int(which['index'])}" if which["index"] else device
    host = parts["host"] or parts["ipv6"]
    return Address(login, parts["user"], host, port, device, program or DEFAULT_PROGRAM)
