"""A small OpenAI-style server whose faults a test can choose."""

import hashlib
import json
import threading
import time
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


class MockServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Json] = []
        self.fault: Callable[[Json], str | None] = lambda _: None  # given the request, once it is in `requests`
        self.api_key: str | None = None
        self.has_tokenize = True
        self.per_token: dict[str, int] | None = None  # what each token adds to the counters; None: no /health
        self.counters: Counter[str] = Counter()
        self.lock = threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: MockServer

    def log_message(self, *_: object) -> None:
        pass

    def answer(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def refuse(self, status: int, message: str) -> None:
        self.answer(status, {"error": {"message": message}})

    def do_GET(self) -> None:
        if self.server.api_key and self.headers["Authorization"] != f"Bearer {self.server.api_key}":
            self.refuse(401, "wrong key")
        elif self.path == "/v1/models":
            self.answer(200, {"data": [{"id": "mock"}]})
        elif self.path == "/health" and self.server.per_token is not None:
            other = {"id": "other", "counters": {"rounds": 7}}
            self.answer(200, {"models": [{"id": "mock", "counters": self.server.counters}, other]})
        else:
            self.refuse(404, "no such route")

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/tokenize" and self.server.has_tokenize:
            return self.answer(200, {"tokens": list(body["prompt"].encode())})
        if self.path != ("/v1/chat/completions" if "messages" in body else "/v1/completions"):
            return self.refuse(404, "no such route")
        with self.server.lock:
            self.server.requests.append(body)
            fault = self.server.fault(body)
            for name, step in (self.server.per_token or {}).items():
                self.server.counters[name] += step * body["max_tokens"]
        if fault == "refused":
            return self.refuse(400, "the prompt is too long")
        if fault == "silent":
            self.rfile.read()  # until the client gives up
            return None
        return self.stream(body, fault)

    def stream(self, body: Json, fault: str | None) -> None:
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in _events(body, fault):
            line = f": comment\r\ndata: {event if isinstance(event, str) else json.dumps(event)}\r\n\r\n".encode()
            for part in (line[:20], line[20:]):  # an event need not come whole
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
            time.sleep(0.001)
            if fault == "cut":
                return
        self.wfile.write(b"0\r\n\r\n")


def _events(body: Json, fault: str | None) -> list[Json | str]:
    choice = {"delta": {"reasoning_content": "x"}} if "messages" in body else {"text": "x"}
    events: list[Json | str] = [{"choices": [choice]}] * (3 if fault == "few pieces" else body["max_tokens"])
    if fault == "error event":
        return [*events, {"error": {"message": "the lane failed"}}, "[DONE]"]
    if fault == "not JSON":
        return ["{"]
    settings = [body.get(key) for key in ("prompt", "messages", "seed", "max_tokens")]
    token_hash = hashlib.sha256(json.dumps([settings, fault == "other tokens"]).encode()).hexdigest()
    if fault != "no hash":
        events.append({"choices": [], "tensorfold": {"token_sha256": token_hash, "prefill_seconds": 0.5}})
    if fault != "no usage":
        prompt = body.get("prompt", "chat")
        length = len(prompt) if isinstance(prompt, list) else 2 * len(prompt.split())
        events.append({"usage": {"prompt_tokens": length, "completion_tokens": body["max_tokens"]}})
    return events if fault == "no done" else [*events, "[DONE]"]
