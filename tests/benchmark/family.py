"""Times a full-size stand-in through REST: decoding, prompts, long contexts and drafted rounds."""

import json
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from benchmark.language import (
    FAMILIES,
    STREAMS,
    TOY_FAMILIES,
    TOY_SIZES,
    Family,
    Sizes,
    parser_for,
    prepared,
    serve,
    timed,
)
from benchmark.results import Section
from benchmark.traffic import REPLY_ROOM, SAMPLINGS, Client, Decoding
from reference.geometry import KINDS
from reference.server import Json

# Further than this from uniform routing, a stand-in's speed says little about a real model's.
ROUTING_TOLERANCE = 0.10
PARTS = {
    "long": "the 128k prompt and its reply",
    "stall": "the pause that a 64k prompt makes in other replies",
    "drafts": "rounds of 8 rows a stream",
    "chat": "the drafter's cost when it is never right, and a chat's next turn",
    "portable": "all with TF_PORTABLE_KERNELS=1",
    "portable-long": "only the long part of that",
}


def _gigabytes(decoding: Decoding) -> float:
    return decoding.whole["round.bytes"] / decoding.whole["rounds"] / 1e9


def _experts(decoding: Decoding) -> str:
    distinct, uniform = (
        decoding.whole[f"experts.{each}"] / decoding.whole["experts.layer_rounds"] for each in ("distinct", "expected")
    )
    return f"{distinct:.1f} ({uniform:.1f})" + (" SKEWED" if abs(distinct / uniform - 1) > ROUTING_TOLERANCE else "")


@dataclass
class Run:
    """One family's measurements. Each `load_` method loads the model once."""

    family: Family
    sizes: Sizes
    section: Section
    build_dir: Path
    model: Path
    drafter_flags: list[object]
    skipped: set[str]
    portable: bool = False
    plain_rate: float | None = None  # of one stream, at top-p

    def put(self, table: str, row: str, text: str) -> None:
        self.section.cell(table, row, self.family.name + (", portable" if self.portable else ""), text)

    def serve(self, context: int, lanes: int, *flags: object) -> AbstractContextManager[Client]:
        sizing = ("--target", self.sizes.target, "--context", context * self.sizes.k + REPLY_ROOM, "--parallel", lanes)
        vocab = KINDS[self.family.stand_in].vocab
        return serve(self.build_dir, vocab, "--model", self.model, *sizing, *flags, portable=self.portable)

    def tf_bench(self, client: Client, flags: str) -> Json:
        command = [str(self.build_dir / "bin/tf-bench"), "--url", client.server.url, "--json", *flags.split()]
        report: Json = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
        if not report["ok"]:
            raise RuntimeError(f"tf-bench {flags}: {report}")
        return report

    def load_plain(self) -> None:
        started = time.perf_counter()
        with self.serve(128, STREAMS, "--no-drafts", "--prompt-cache-gib", 0) as client:
            loading = time.perf_counter() - started
            self.decode(client)
            if not self.portable:
                self.put("decode", "From start to serving, files in the page cache, s", f"{loading:.1f}")
            prompt_rate = self.prompts(client)
            if "long" not in self.skipped and not (self.portable and "portable-long" in self.skipped):
                self.long_context(client, prompt_rate)
            if not self.portable and "stall" not in self.skipped:
                stall = client.longest_stall(4, 64 * self.sizes.k)
                self.put("prompts", "Longest pause of 4 streams while a 64k prompt is read, ms", f"{1000 * stall:.0f}")

    def decode(self, client: Client) -> None:
        read_gbs = self.section.ceilings.get("read_gbs")
        for streams, tokens in ((1, self.sizes.one_stream), (STREAMS, self.sizes.many_streams)):
            runs = [client.decode(streams, tokens, sampling) for sampling in SAMPLINGS]

            def put(row: str, figure: Callable[[Decoding], str], runs: list[Decoding] = runs, n: int = streams) -> None:
                self.put("decode", f"{n} x 1: {row}", " / ".join(map(figure, runs)))

            put("tokens/s in all", lambda run: f"{run.tokens_per_second:,.0f}")
            put("round, ms", lambda run: f"{1000 * run.per_round('round_seconds'):.2f}")
            put("GB a round", lambda run: f"{_gigabytes(run):.2f}")
            if read_gbs:
                put("share of read bandwidth", lambda run: f"{_gigabytes(run) * run.rounds_per_second / read_gbs:.0%}")
            put("the host's share of the time", lambda run: f"{run.host_share:.1%}")
            if streams > 1:
                put("distinct experts a layer (if uniform)", _experts)
            elif not self.portable:
                self.plain_rate = runs[-1].tokens_per_second
        report = self.tf_bench(client, f"--mixed --sampling top-p --levels {STREAMS} --tokens 16 --repeats 1 --alone")
        self.put("decode", "Replies equal to their solo runs", f"{report['cells'][0]['alone']['equal']} of {STREAMS}")

    def prompts(self, client: Client) -> float:
        """Returns the rate at 8k."""
        client.prompt_rate(2 * self.sizes.k)
        rates = {length: client.prompt_rate(length * self.sizes.k, 3) for length in (2, 8)}
        for length, rate in rates.items():
            self.put("prompts", f"Prompt of {length}k, tokens/s", f"{rate:,.0f}")
        return rates[8]

    def long_context(self, client: Client, rate_at_8k: float) -> None:
        k = self.sizes.k
        before, far, after = (client.decode(1, self.sizes.one_stream, prompt_tokens=n * k) for n in (1, 128, 1))
        print(f"  (decode at 1k: {before.tokens_per_second:.0f} before, {after.tokens_per_second:.0f} after)")
        rate = 128 * k / far.prompt_seconds
        self.put("prompts", "Prompt of 128k, tokens/s (against 8k)", f"{rate:,.0f} ({rate / rate_at_8k:.0%})")
        # The better, so that a hitch in one short run cannot flatter the ratio.
        kept = far.tokens_per_second / max(before.tokens_per_second, after.tokens_per_second)
        self.put("prompts", "Decode at 128k, tokens/s (against 1k)", f"{far.tokens_per_second:,.0f} ({kept:.0%})")

    def load_drafting(self) -> None:
        lanes = self.family.drafting_lanes
        with self.serve(2, lanes, *self.drafter_flags, "--draft-depth", 7, "--prompt-cache-gib", 0) as client:
            for streams in (1, lanes):
                run = client.decode(streams, self.sizes.drafted, "top-p")
                shape = f"{streams} x {1 + run.per_round('drafted') / streams:.0f}"
                round_ms, proposal_ms = (1000 * run.per_round(each) for each in ("round_seconds", "drafter_seconds"))
                self.put("drafts", f"{shape}: round / proposal, ms", f"{round_ms:.2f} / {proposal_ms:.2f}")
                self.put("drafts", f"{shape}: distinct experts a layer (if uniform)", _experts(run))
            report = self.tf_bench(client, "--mixed --sampling top-p --levels 2 --tokens 16 --repeats 1 --serial")
            self.put("drafts", "Replies equal to their plain runs", f"{report['cells'][0]['serial']['equal']} of 2")

    def load_chat(self) -> None:
        with self.serve(32, 4, *self.drafter_flags) as client:
            rate = client.decode(1, self.sizes.one_stream, "top-p").tokens_per_second
            if self.plain_rate:
                self.put("drafts", "Share of plain speed kept when no draft is right", f"{rate / self.plain_rate:.0%}")
            report = self.tf_bench(client, f"--next-turn {29 * self.sizes.k} --next-turn-only --pause 0.5")
            wait = report["next_turn"][0]["time_to_first_token"]
            self.put("prompts", "First token of a 30k chat's next turn, ms", f"{1000 * wait:.0f}")

    def measure(self) -> bool:
        """Goes on after a load that fails, and says whether none did."""
        passed = True
        loads = {"plain": self.load_plain, "drafts": self.load_drafting, "chat": self.load_chat}
        for self.portable, part in [
            (False, "plain"),
            (True, "plain"),
            (False, "drafts"),
            (True, "drafts"),
            (False, "chat"),
        ]:
            if part in self.skipped or (self.portable and "portable" in self.skipped):
                continue
            try:
                with timed(part + (", portable" if self.portable else "")):
                    loads[part]()
            except Exception:
                traceback.print_exc()
                passed = False
        return passed


def main(name: str) -> None:
    parser = parser_for(name, __doc__)
    parts = "; ".join(f"{part}: {what}" for part, what in PARTS.items())
    parser.add_argument("--skip", nargs="+", choices=PARTS, default=[], metavar="PART", help=parts)
    arguments = parser.parse_args()
    family, sizes = (TOY_FAMILIES[name], TOY_SIZES) if arguments.toy else (FAMILIES[name], Sizes())
    skipped = set(arguments.skip)
    drafting = not {"drafts", "chat"} <= skipped
    with prepared(name, family, sizes.target, arguments, drafting) as (section, model, drafter_flags):
        run = Run(family, sizes, section, arguments.build_dir, model, drafter_flags, skipped)
        sys.exit(0 if run.measure() else 1)
