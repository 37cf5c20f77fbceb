"""Times whole requests of 1 to 128 users on a full-size stand-in, or on a peer that serves the same one."""

import argparse
import math
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from http.client import HTTPException
from itertools import pairwise

import numpy as np

from benchmark.language import FAMILIES, TOY_FAMILIES, TOY_SIZES, Family, Sizes, parser_for, prepared, serve, timed
from benchmark.results import Section
from benchmark.traffic import SHORT_PROMPT, Client, Completion
from reference.server import Client as Endpoint
from reference.server import Json
from reference.standin import KINDS

PLAIN_FLAGS = ("--no-drafts", "--prompt-cache-gib", 0, "--context", 16384)
PEER_PASSES = 2  # a peer may compile kernels during its first
TOY_DIVISOR = 8  # of users, requests and tokens


@dataclass(frozen=True)
class Case:
    """Where a reply is one token, the rate is that of the prompts."""

    users: int
    prompt: int = SHORT_PROMPT
    reply: int = 128
    turns: int = 1  # requests of each user
    prefix: int = 0  # tokens that all the prompts start with, before their own
    fields: Json = field(default_factory=dict)


# No reply is long enough to finish it.
SCHEMA = {
    "type": "object",
    "required": ["items"],
    "properties": {"items": {"type": "array", "minItems": 400, "items": {"type": "string"}}},
}
WARM_UP = [Case(1, reply=8), Case(16, reply=8), Case(1, 8192, 1), Case(16, 1024, 8), Case(32, 200, 4)]
CASES = {
    "1 user": Case(1, reply=512),
    "16 users": Case(16, reply=256),
    "128 users": Case(128),
    "64 users, 1k in, 128 out": Case(64, 1024),
    "8k prompt": Case(1, 8192, 1, turns=3),
    "200-token prompts, 16 users": Case(16, 200, 1, turns=4),
    "16 users, logprobs": Case(16, fields={"logprobs": 5}),
    "16 users, penalty": Case(16, fields={"presence_penalty": 0.5}),
    "16 users, schema": Case(16, fields={"structured_outputs": {"json": SCHEMA}}),
    "Echo of 1k, with logprobs": Case(1, 1024, 1, fields={"echo": True, "logprobs": 1}),
}
# These also go among the peers, and in the chart.
HEADLINE = ("1 user", "16 users", "128 users", "64 users, 1k in, 128 out", "8k prompt")
STRICT_TOOL = {
    "type": "function",
    "function": {"name": "store", "strict": True, "parameters": SCHEMA | {"additionalProperties": False}},
}
STRICT_CALLS = Case(
    16, fields={"tools": [STRICT_TOOL], "tool_choice": "required", "chat_template_kwargs": {"enable_thinking": False}}
)
CROWD = Case(128, reply=24)
DRAFTS_OFF = Case(64, reply=64, fields={"draft": False})
DRAFTS_ON = Case(64, reply=64)
NEXT_TURNS = Case(32, 1024, 64, fields={"draft": False})
SHARED_PREFIX = Case(64, reply=64, prefix=2048, fields={"draft": False})


def _percentiles(seconds: list[float]) -> str:
    return " / ".join(f"{1000 * each:,.1f}" for each in np.percentile(seconds, [50, 99]))


def _rate_row(name: str) -> str:
    return f"{name}: tokens/s"


def _number(cell: str) -> float:
    return float(cell.replace(",", ""))


def figures(name: str, completions: list[Completion], seconds: float) -> dict[str, str]:
    """A case's cells, by row."""
    streams = [each.arrivals for each in completions if each.arrivals]
    has_replies = any(each.usage["completion_tokens"] > 1 for each in completions)
    tokens = sum(each.usage["completion_tokens" if has_replies else "prompt_tokens"] for each in completions)
    cells = {_rate_row(name): f"{tokens / seconds:,.0f}"}
    if gaps := [later - earlier for arrivals in streams for earlier, later in pairwise(arrivals)]:
        cells[f"{name}: first token, ms"] = _percentiles([arrivals[0] for arrivals in streams])
        cells[f"{name}: between tokens, ms"] = _percentiles(gaps)
    return cells


@dataclass
class Column:
    """One engine's measurements."""

    section: Section
    table: str
    title: str
    divisor: int
    passed: bool = True
    best_rates: dict[str, float] = field(default_factory=dict)  # by case, in this run

    def put(self, row: str, text: str) -> None:
        self.section.cell(self.table, row, self.title, text)

    def attempt(self, name: str, measure: Callable[..., object], *arguments: object) -> None:
        """One that fails leaves its cells empty, and the others still run."""
        try:
            with timed(name):
                measure(*arguments)
        except Exception:
            traceback.print_exc()
            self.passed = False

    def scaled(self, count: int) -> int:
        return math.ceil(count / self.divisor)

    def prompts(self, client: Client, case: Case) -> list[list[int]]:
        prefix = client.prompt(self.scaled(case.prefix))
        return [prefix + client.prompt(self.scaled(case.prompt)) for _ in range(self.scaled(case.users) * case.turns)]

    def send(self, client: Client, case: Case) -> tuple[list[Completion], float]:
        prompts = self.prompts(client, case)
        return client.complete(self.scaled(case.users), prompts, self.scaled(case.reply), **case.fields)

    def time(self, client: Client, name: str, case: Case) -> list[Completion]:
        return self.record(name, *self.send(client, case))

    def record(self, name: str, completions: list[Completion], seconds: float) -> list[Completion]:
        for row, text in figures(name, completions, seconds).items():
            self.put(row, text)
        return completions

    def keep_if_best(self, client: Client, name: str, case: Case) -> None:
        cells = figures(name, *self.send(client, case))
        if (rate := _number(cells[_rate_row(name)])) >= self.best_rates.get(name, 0):
            self.best_rates[name] = rate
            for row, text in cells.items():
                self.put(row, text)

    def common_cases(self, client: Client, passes: int = 1) -> None:
        self.attempt("warm-up", lambda: [self.send(client, case) for case in WARM_UP])
        for name, case in [*CASES.items()] * passes:
            self.attempt(name, self.keep_if_best, client, name, case)

    def exactness(self, client: Client) -> None:
        prompts, tokens = self.prompts(client, CROWD), self.scaled(CROWD.reply)
        together, alone = (client.complete(users, prompts, tokens)[0] for users in (len(prompts), 1))
        equal = sum(
            len(one.token_ids) == tokens and one.token_ids == other.token_ids
            for one, other in zip(together, alone, strict=True)
        )
        self.put("Concurrent replies equal to their solo runs", f"{equal} of {len(prompts)}")
        self.passed &= equal == len(prompts)

    def drafts(self, client: Client) -> None:
        self.send(client, Case(DRAFTS_ON.users, reply=8))  # to warm up
        self.time(client, "64 users, drafts off", DRAFTS_OFF)
        before = client.server.health()["counters"]
        self.time(client, "64 users, drafts on", DRAFTS_ON)
        after = client.server.health()["counters"]
        accepted, drafted = (after[name] - before[name] for name in ("accepted", "drafted"))
        self.put("64 users, drafts on: drafted tokens accepted", f"{accepted:,.0f} of {drafted:,.0f}")

    def shared_prefix(self, client: Client) -> None:
        name = "64 users who share a 2k prefix"
        self.record_resumed(name, self.time(client, name, SHARED_PREFIX))

    def next_turns(self, client: Client) -> None:
        """Each user's own long prompt comes again, with more after it."""
        name, case = "32 users' second turns, after 1k each", NEXT_TURNS
        prompts = self.prompts(client, case)
        client.complete(len(prompts), prompts, 1, **case.fields)
        longer = [prompt + client.prompt(self.scaled(SHORT_PROMPT)) for prompt in prompts]
        self.record_resumed(
            name, self.record(name, *client.complete(len(prompts), longer, self.scaled(case.reply), **case.fields))
        )

    def record_resumed(self, name: str, completions: list[Completion]) -> None:
        resumed = sum(each.usage["prompt_tokens_details"]["cached_tokens"] for each in completions)
        total = sum(each.usage["prompt_tokens"] for each in completions)
        self.put(f"{name}: prompt tokens resumed", f"{resumed / total:.0%}")


def time_tf_host(name: str, family: Family, divisor: int, arguments: argparse.Namespace) -> bool:
    target = (TOY_SIZES if arguments.toy else Sizes()).target
    vocab = KINDS[family.stand_in].vocab
    with prepared(name, family, target, arguments) as (section, model, drafter_flags):
        column = Column(section, family.load_table, family.name, divisor)
        flags = ("--model", model, "--target", target)
        with (
            timed("plain"),
            serve(arguments.build_dir, vocab, *flags, *PLAIN_FLAGS) as client,
        ):
            column.put("Lanes", str(client.server.health()["lanes"]))
            column.common_cases(client)
            column.attempt("strict tools", column.time, client, "16 users, a strict tool", STRICT_CALLS)
            column.attempt("solo runs", column.exactness, client)
        # With --context, the prompt cache would not be on the card, where the defaults put it.
        with timed("drafter and cache"), serve(arguments.build_dir, vocab, *flags, *drafter_flags) as client:
            column.put("Lanes with a drafter and the prompt cache", str(client.server.health()["lanes"]))
            column.attempt("drafts", column.drafts, client)
            column.attempt("shared prefix", column.shared_prefix, client)
            column.attempt("second turns", column.next_turns, client)
    return column.passed


def time_peer(name: str, family: Family, divisor: int, arguments: argparse.Namespace) -> bool:
    """Two engines seldom fit one card, so tf-host's figures are those of the section's last run."""
    try:
        section = Section(name, arguments.build_dir, resumed=True)
    except (OSError, ValueError) as error:
        sys.exit(f"tf-host has no results to compare with, so run the section without --peer first: {error}")
    peer = Endpoint(arguments.peer)
    try:
        peer.get("/v1/models")
    except (OSError, ValueError, HTTPException, AssertionError) as error:
        sys.exit(f"{arguments.peer} lists no models at /v1/models: {error}")
    column = Column(section, family.load_table, f"{family.name} on {arguments.peer_name}", divisor)
    column.common_cases(Client(peer, KINDS[family.stand_in].vocab), PEER_PASSES)
    columns = [section.column(column.table, title) for title in (family.name, column.title)]
    for case in CASES:
        row = _rate_row(case)
        if all(row in cells for cells in columns):
            ours, theirs = (_number(cells[row]) for cells in columns)
            section.cell(column.table, row, f"{family.name}, ratio to {arguments.peer_name}", f"{ours / theirs:.2f}x")
            if case in HEADLINE:
                section.compare(f"{family.name}, {case}", ours, theirs, "tokens/s", arguments.peer_name)
    return column.passed


def main() -> None:
    parser = parser_for("load", __doc__)
    parser.add_argument("--model", choices=FAMILIES, default="super")
    parser.add_argument("--peer", metavar="URL", help="time only this running server, and add it to the last results")
    parser.add_argument("--peer-name", metavar="NAME", help="for its column, with its version")
    arguments = parser.parse_args()
    if bool(arguments.peer) != bool(arguments.peer_name):
        parser.error("--peer and --peer-name go together")
    if arguments.peer and not arguments.peer.startswith("http://"):
        parser.error("--peer must start with http://")
    families, divisor = (TOY_FAMILIES, TOY_DIVISOR) if arguments.toy else (FAMILIES, 1)
    measure = time_peer if arguments.peer else time_tf_host
    sys.exit(0 if measure(f"load-{arguments.model}", families[arguments.model], divisor, arguments) else 1)


if __name__ == "__main__":
    main()
