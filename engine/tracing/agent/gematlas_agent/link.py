"""The connection between the agent and `gematlas trace`: JSON messages, some followed by raw bytes."""

from __future__ import annotations

import json
from multiprocessing.connection import Connection
from typing import Any


class Link:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def send(self, topic: str, **fields: Any) -> None:
        self.connection.send_bytes(json.dumps({"topic": topic, **fields}).encode())

    def receive(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self.connection.recv_bytes())
        return message

    def ask(self, topic: str, **fields: Any) -> Any:
        self.send(topic, **fields)
        return self.receive()["answer"]

    def answer(self, answer: Any) -> None:
        self.send("answer", answer=answer)
