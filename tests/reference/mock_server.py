"""A web server on loopback, for what tf-host fetches."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Exchange(BaseHTTPRequestHandler):
    server: "MockServer"

    def do_GET(self) -> None:
        self.server.seen.append(self)
        with contextlib.suppress(ConnectionError):
            self.server.answer(self)

    do_HEAD = do_CONNECT = do_GET

    def reply(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        """A header given as "" is left out."""
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class MockServer(ThreadingHTTPServer):
    def __init__(self, answer: Callable[[Exchange], None], host: str) -> None:
        super().__init__((host, 0), Exchange)
        self.answer = answer
        self.seen: list[Exchange] = []
        self.url = f"http://{host}:{self.server_port}"


@contextlib.contextmanager
def mock_server(answer: Callable[[Exchange], None], host: str = "127.0.0.1") -> Iterator[MockServer]:
    with MockServer(answer, host) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
