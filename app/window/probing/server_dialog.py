"""Asks for another machine, and adds its cards to the devices."""

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QWidget

from gematlas.app.window.state.child import Child
from gematlas.app.window.state.devices import Devices
from gematlas.app.window.state.settings import Settings
from gematlas.app.window.widgets.plain import Label
from gematlas.atlas_data.util.text import as_typed
from gematlas.engine.remote.address import Address, RemoteError, is_remote, parse_address, remote_name

_ADVICE = (
    "Your own ssh and its config run GemAtlas on that machine, and the atlas comes back to this one. "
    "The host key must be known already, and the login must need no password."
)


class ServerDialog(QDialog):
    def __init__(self, parent: QWidget, devices: Devices) -> None:
        super().__init__(parent)
        self.setWindowTitle("Add a server")
        self._devices = devices
        self._asked: Address | None = None
        self._answer = ""
        self.added = ""
        """The first device of the server that last answered."""
        self.child = Child(self)
        login, program = Settings().server
        self.host = QLineEdit(login, placeholderText="A Host of your ssh config, or user@host:port")
        self.program = QLineEdit(program, placeholderText="If not on its PATH, as in ~/venv/bin/gematlas")
        self.message = Label()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel, self)
        self.add = buttons.addButton("C&onnect", QDialogButtonBox.ButtonRole.AcceptRole)

        form = QFormLayout(self)
        form.setSizeConstraint(QFormLayout.SizeConstraint.SetFixedSize)
        self.host.setMinimumWidth(26 * self.fontMetrics().height())
        form.addRow(Label(_ADVICE))
        form.addRow("&Server", self.host)
        form.addRow("&GemAtlas there", self.program)
        form.addRow(self.message)
        form.addRow(buttons)
        self.add.setDefault(True)

        buttons.accepted.connect(self._ask)
        buttons.rejected.connect(self.reject)
        self.rejected.connect(self._cancel)
        self.host.textChanged.connect(lambda: self._show(""))
        self.child.printed.connect(self._on_line)
        self.child.ended.connect(self._on_end)
        self._show("")

    def _show(self, message: str, *, warning: bool = False) -> None:
        idle = self._asked is None
        for field in (self.host, self.program):
            field.setReadOnly(not idle)
        self.add.setEnabled(idle and bool(self.host.text().strip()))
        self.message.say(message, warning=warning)

    def _ask(self) -> None:
        host, program = as_typed(self.host.text()), as_typed(self.program.text())
        try:
            given = parse_address(host if is_remote(host) else remote_name(host))
            name = remote_name(given.login, program or given.program)
            self._asked, self._answer = parse_address(name), ""
        except RemoteError as error:
            self._show(str(error), warning=True)
            return
        self._show(f"Connecting to {given.login}…")
        self.child.start(["devices", name, "--json"])

    def _cancel(self) -> None:
        self._asked = None
        self.child.stop_and_wait()
        self._show("")

    def _on_line(self, line: str) -> None:
        self._answer += line

    def _on_end(self, cause: str) -> None:
        asked, self._asked = self._asked, None
        if asked is None:
            return
        try:
            self.added = self._devices.add_server(asked.login, self._answer)
        except (ValueError, LookupError, TypeError):
            self._show(cause.partition("\nError: ")[2] or cause or "It gave no answer.", warning=True)
        else:
            Settings().remember_server(self.host.text(), self.program.text())
            self._show("")
            self.accept()
