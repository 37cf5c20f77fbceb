"""Runs tf-host for a test and talks to it, with the standard library alone."""

from __future__ import annotations

import http.client
import json
import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]
TIMEOUT = 300.0


class Client:
    def __init__(self, url: str) -> None:
        self.url = url  # "http://127.0.0.1:PORT" or "unix:PATH"

    def connect(self) -> socket.socket:
        if self.url.startswith("unix:"):
            sock = socket.socket(socket.AF_UNIX)
            sock.settimeout(TIMEOUT)
            sock.connect(self.url.removeprefix("unix:"))
            return sock
        address = urlsplit(self.url)
        return socket.create_connection((address.hostname, address.port or 80), TIMEOUT)

    def send(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> http.client.HTTPConnection:
        """Sends a request without awaiting its answer. A body that is not bytes goes as JSON."""
        connection = http.client.HTTPConnection("localhost")
        connection.sock = self.connect()
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, payload, {"Content-Type": "application/json", **(headers or {})})
        return connection

    def request(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> tuple[int, Json]:
        with closing(self.send(method, path, body, headers)) as connection:
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def get(self, path: str) -> Json:
        status, reply = self.request("GET", path)
        assert status == 200, reply
        return reply

    def post(self, path: str, **fields: object) -> Json:
        status, reply = self.request("POST", path, fields)
        assert status == 200, reply
        return reply

    def stream(self, path: str, **fields: object) -> Iterator[Json]:
        """The events of a streamed reply, which must end with [DONE]. Closing the iterator disconnects."""
        with closing(self.send("POST", path, {**fields, "stream": True})) as connection:
            response = connection.getresponse()
            assert response.status == 200, response.read()
            for line in response:
                if line == b"data: [DONE]\n":
                    return
                if line.startswith(b"data: "):
                    yield json.loads(line.removeprefix(b"data: ").decode())
        raise AssertionError("the stream ended without [DONE]")

    def health(self) -> Json:
        """The first model's entry in /health."""
        model: Json = self.get("/health")["models"][0]
        return model

    def wait_until(self, condition: Callable[[Json], bool], timeout: float = 30.0) -> None:
        """Waits for a condition on `health()`."""
        deadline = time.monotonic() + timeout
        while not condition(health := self.health()):
            assert time.monotonic() < deadline, health
            time.sleep(0.005)


class Server(Client):
    """`with Server(build_dir, "--model", folder) as server:` serves on a free port for the length of the block."""

    def __init__(self, build_dir: Path, *flags: object, env: dict[str, str] | None = None, status: int = 0) -> None:
        super().__init__("")
        self.command = [str(Path(build_dir) / "bin" / "tf-host"), *map(str, flags)]
        if not {"--port", "--socket"} & set(self.command):
            self.command += ["--port", "0"]
        self.log = ""
        self._env = env
        self._status = status  # that it must end with
        self._settled = threading.Event()

    def mib(self, field: str = "RssAnon", pid: int | None = None) -> float:
        """One of the sizes in /proc/PID/status, by default the server's own."""
        with open(f"/proc/{pid or self.process.pid}/status") as lines:
            return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024

    def worker_pid(self) -> int:
        return int(self.request("GET", "/health")[1]["worker"]["pid"])

    def __enter__(self) -> Server:
        self.process = subprocess.Popen(
            self.command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", env=self._env
        )
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        self._settled.wait(TIMEOUT)
        if not self.url:
            self.process.kill()
            raise RuntimeError(f"tf-host did not start (status {self.process.wait()}):\n{self.log}")
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.process.send_signal(signal.SIGINT)
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
        self._reader.join()
        if status != self._status and error_type is None:
            raise RuntimeError(f"tf-host ended with status {status}:\n{self.log}")

    def _read_log(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as lines:
            for line in lines:
                self.log += line
                if not self.url and (found := re.search(r"listening on (\S+)", line)):
                    self.url = found[1]
                    self._settled.set()
        self._settled.set()
