"""What tests of a running server share: a way to hold its requests, raw HTTP, and its metrics and log."""

import http.client
import json
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reference.server import Json, Server

CHAT = "/v1/chat/completions"


class Thermostat:
    """A thermal zone for the heat gate. While it is hot, a server with `env` holds every prompt in its lane."""

    def __init__(self, folder: Path) -> None:
        self._zone = folder / "thermal_zone1"
        self._zone.mkdir(parents=True)
        self.env = os.environ | {"TF_HEAT_HIGH": "85", "TF_HEAT_LOW": "75", "TF_HEAT_ROOT": str(folder)}
        self.set(40)

    def set(self, celsius: float) -> None:
        (self._zone / "next").write_text(f"{round(celsius * 1000)}\n")
        (self._zone / "next").replace(self._zone / "temp")


def question(text: str = "Hello! Who are you?", **fields: object) -> Json:
    return {"messages": [{"role": "user", "content": text}], "seed": 1, "max_tokens": 24, **fields}


def post_bytes(path: str, body: Json | bytes, *headers: str) -> bytes:
    payload = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"POST {path} HTTP/1.1", f"Content-Length: {len(payload)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + payload


def read_answer(sock: socket.socket) -> tuple[http.client.HTTPResponse, bytes]:
    with http.client.HTTPResponse(sock) as response:
        response.begin()
        return response, response.read()


def read_to_end(sock: socket.socket) -> bytes:
    with sock.makefile("rb") as stream:
        return stream.read()


def fetch(server: Server, method: str, path: str, headers: dict[str, str] | None = None) -> Any:
    """The response, with its `body`."""
    connection = server.send(method, path, None, headers)
    response: Any = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def metrics(server: Server) -> dict[tuple[str, ...], float]:
    """By a sample's name and its labels' values, as Prometheus' own parser reads them."""
    from prometheus_client.parser import text_string_to_metric_families

    families = text_string_to_metric_families(fetch(server, "GET", "/metrics").body.decode())
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def eventually(condition: Callable[[], object], timeout: float = 60.0) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
