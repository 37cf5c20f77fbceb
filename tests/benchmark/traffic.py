"""Times a running server from a client's side, and reads tf-host's counters while all the streams are decoding."""

import random
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, cast

from reference.server import TIMEOUT, Json
from reference.server import Client as Endpoint
from reference.vocabulary import FIRST_WORD

SAMPLINGS: dict[str, Json] = {"greedy": {"temperature": 0}, "top-p": {"temperature": 1, "top_k": -1, "top_p": 0.95}}
TOKENS_A_NUMBER = 6  # about, of a token id written out
SHORT_PROMPT = 32
WARM_UP_TOKENS = 3
# Replies are cut off by disconnecting, so that none ends while the clock runs. This is the room that they need.
REPLY_ROOM = 2048


def _events(server: Endpoint, **fields: object) -> Iterator[Json]:
    """Of a streamed completion. Closing the iterator disconnects."""
    with closing(cast(Any, server.stream("/v1/completions", return_token_ids=True, **fields))) as events:
        for event in events:
            if "error" in event:
                raise RuntimeError(event["error"])
            yield event


class _Reply(threading.Thread):
    """A streamed reply, read until it is stopped."""

    def __init__(self, server: Endpoint, **fields: object) -> None:
        super().__init__(daemon=True)
        self.arrivals: list[float] = []  # of each token
        self.sent_at = time.perf_counter()
        self.stopping = False
        self._events = _events(server, ignore_eos=True, **fields)
        self._wanted = 0
        self._news = threading.Condition()
        self._end: Exception | None = None
        self.start()

    def run(self) -> None:
        end: Exception = RuntimeError("a reply ended before it was measured")
        try:
            with closing(cast(Any, self._events)):
                for event in self._events:
                    if self.stopping:
                        break
                    self._note(len(event["choices"][0].get("token_ids") or ()))
        except Exception as error:
            end = error
        with self._news:
            self._end = end
            self._news.notify()

    def _note(self, tokens: int) -> None:
        with self._news:
            self.arrivals += [time.perf_counter()] * tokens
            if len(self.arrivals) >= self._wanted:
                self._news.notify()

    def wait_for(self, more_tokens: int) -> None:
        with self._news:
            self._wanted = len(self.arrivals) + more_tokens
            self._news.wait_for(lambda: self._end or len(self.arrivals) >= self._wanted, TIMEOUT)
            if len(self.arrivals) < self._wanted:
                raise self._end or TimeoutError("a reply stopped coming")

    def rate(self, begin: float, end: float) -> float:
        inside = [at for at in self.arrivals if begin <= at <= end]
        return (len(inside) - inside.count(inside[0])) / (inside[-1] - inside[0])


@dataclass(frozen=True)
class Decoding:
    tokens_per_second: float  # of all the streams
    prompt_seconds: float  # to the first stream's first token
    steady: dict[str, float]  # the counters' growth while all the streams were under way
    whole: dict[str, float]  # and from idle to idle, since the plugin's are seldom read in between

    def per_round(self, total: str) -> float:
        return self.steady[total] / self.steady["round_count"]

    @property
    def rounds_per_second(self) -> float:
        return self.tokens_per_second / self.per_round("generated_tokens")

    @property
    def host_share(self) -> float:
        """Of the time from one round to the next, what is not spent inside the plugin."""
        return 1 - (self.per_round("round_seconds") + self.per_round("drafter_seconds")) * self.rounds_per_second


@dataclass(frozen=True)
class Completion:
    """One whole request. Only a streamed one has `token_ids` and `arrivals`."""

    usage: Json
    token_ids: list[int]
    arrivals: list[float]  # of each token, in seconds from the sending


def _growth(before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    return {name: total - before[name] for name, total in after.items()}


class Client:
    """Every prompt is fresh random tokens, since a shared one would flatter a mixture of experts."""

    def __init__(self, server: Endpoint, vocab: int) -> None:
        self.server = server
        self._words = range(FIRST_WORD, vocab)
        self._random = random.Random(0)

    def prompt(self, length: int) -> list[int]:
        return self._random.choices(self._words, k=length)

    def _counters(self) -> dict[str, float]:
        health = self.server.health()
        return {**health["counters"], "generated_tokens": health["generated_tokens"]}

    @contextmanager
    def _decoding(self, streams: int, sampling: str, prompt_tokens: int) -> Iterator[list[_Reply]]:
        fields = {"max_tokens": REPLY_ROOM - SHORT_PROMPT, **SAMPLINGS[sampling]}
        replies = [_Reply(self.server, prompt=self.prompt(prompt_tokens), seed=i, **fields) for i in range(streams)]
        try:
            for reply in replies:
                if not reply.arrivals:
                    reply.wait_for(1)
            replies[-1].wait_for(WARM_UP_TOKENS)
            yield replies
        finally:
            for reply in replies:
                reply.stopping = True
            for reply in replies:
                reply.join(TIMEOUT)
        self.server.wait_until(lambda health: health["lanes_busy"] == 0)

    def decode(
        self, streams: int, tokens: int, sampling: str = "greedy", prompt_tokens: int = SHORT_PROMPT
    ) -> Decoding:
        idle = self._counters()
        with self._decoding(streams, sampling, prompt_tokens) as replies:
            before, begin = self._counters(), time.perf_counter()
            replies[0].wait_for(tokens)
            end, after = time.perf_counter(), self._counters()
        rate = sum(reply.rate(begin, end) for reply in replies)
        wait = replies[0].arrivals[0] - replies[0].sent_at
        return Decoding(rate, wait, _growth(before, after), _growth(idle, self._counters()))

    def prompt_rate(self, length: int, repeats: int = 1) -> float:
        def seconds(prompt: list[int]) -> float:
            started = time.perf_counter()
            self.server.post("/v1/completions", prompt=prompt, max_tokens=1, temperature=0)
            return time.perf_counter() - started

        return length / statistics.median(seconds(self.prompt(length)) for _ in range(repeats))

    def _complete(self, prompt: list[int], fields: Json) -> Completion:
        if "tools" in fields:  # only a chat has them, and its calls come whole
            message = {"role": "user", "content": " ".join(map(str, prompt[::TOKENS_A_NUMBER]))}
            return Completion(self.server.post("/v1/chat/completions", messages=[message], **fields)["usage"], [], [])
        if fields["max_tokens"] == 1:
            return Completion(self.server.post("/v1/completions", prompt=prompt, **fields)["usage"], [], [])
        usage: Json = {}
        token_ids: list[int] = []
        arrivals: list[float] = []
        sent_at = time.perf_counter()
        for event in _events(self.server, prompt=prompt, stream_options={"include_usage": True}, **fields):
            usage = event.get("usage") or usage
            for choice in event["choices"]:
                new = choice.get("token_ids") or []
                token_ids += new
                # From a server that names no ids, a piece of text counts as a token.
                arrivals += [time.perf_counter() - sent_at] * (len(new) or bool(choice.get("text")))
        return Completion(usage, token_ids, arrivals)

    def complete(
        self, users: int, prompts: list[list[int]], tokens: int, **fields: object
    ) -> tuple[list[Completion], float]:
        """Greedy replies from any OpenAI-style server, and the seconds for all. Each user awaits one at a time."""
        model = self.server.get("/v1/models")["data"][0]["id"]
        body = {"model": model, "max_tokens": tokens, "temperature": 0, "top_p": 1, "ignore_eos": True, **fields}
        started: list[float] = []
        # The users set out together, so that the time to start their threads is not the server's.
        ready = threading.Barrier(min(users, len(prompts)), lambda: started.append(time.perf_counter()))
        with ThreadPoolExecutor(users, initializer=ready.wait) as threads:
            completions = list(threads.map(lambda prompt: self._complete(prompt, body), prompts))
        return completions, time.perf_counter() - started[0]

    def longest_stall(self, streams: int, length: int) -> float:
        """The longest that any of the streams waits for a token while another request's prompt is read."""
        with self._decoding(streams, "greedy", SHORT_PROMPT) as replies:
            begin = time.perf_counter()
            self.prompt_rate(length)
            for reply in replies:
                reply.wait_for(1)
        times = (reply.arrivals for reply in replies)
        return max(each[i] - each[i - 1] for each in times for i in range(1, len(each)) if each[i] > begin)
