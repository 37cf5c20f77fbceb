"""Times llama-cpp-python's library on a GGUF, and prints a line of JSON for each setting as it is measured.

Only `llama_decode` and the wait for its result are on the clock. Tokens are random and none is sampled, as in
llama-bench, so neither Python nor a server counts against it.
"""

import argparse
import json
import math
import os
import random
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llama_cpp as llama

from benchmark.language import STREAMS
from benchmark.traffic import SHORT_PROMPT
from reference.vocabulary import FIRST_WORD

WARM_UP_ROUNDS = 8  # it records its CUDA graph in the first few


class Context:
    def __init__(self, handle: Any, batch: Any, vocab: int) -> None:
        self._handle, self._batch, self._vocab = handle, batch, vocab

    def run(self, streams: int, position: int, rows: int) -> float:
        """The seconds that `rows` more tokens of each stream take, with logits for the last."""
        batch = self._batch
        batch.n_tokens = streams * rows
        for i in range(streams * rows):
            batch.token[i] = random.randrange(FIRST_WORD, self._vocab)
            batch.seq_id[i][0], batch.n_seq_id[i] = i // rows, 1
            batch.pos[i], batch.logits[i] = position + i % rows, i % rows == rows - 1
        started = time.perf_counter()
        status = llama.llama_decode(self._handle, batch)
        llama.llama_synchronize(self._handle)
        seconds = time.perf_counter() - started
        if status != 0:
            raise RuntimeError(f"llama_decode returned {status}")
        if not math.isfinite(llama.llama_get_logits_ith(self._handle, -1)[FIRST_WORD]):
            raise RuntimeError("the logits are not finite, so its routing and its speed mean nothing")
        return seconds

    def decode_rate(self, streams: int, tokens: int) -> float:
        self.run(streams, 0, SHORT_PROMPT)
        rounds = [self.run(streams, SHORT_PROMPT + i, 1) for i in range(WARM_UP_ROUNDS + tokens)]
        return streams / statistics.median(rounds[WARM_UP_ROUNDS:])

    def prompt_rate(self, length: int) -> float:
        """The better of two runs, the first of which also warms up."""
        rates = []
        for _ in range(2):
            llama.llama_memory_clear(llama.llama_get_memory(self._handle), True)
            rates.append(length / self.run(1, 0, length))
        return max(rates)


@contextmanager
def context(model: Any, streams: int, length: int, step: int, unified_kv: bool = False) -> Iterator[Context]:
    """`step` is its physical batch: the rows that go through the model at once."""
    settings = llama.llama_context_default_params()
    settings.n_seq_max = settings.n_outputs_max = streams
    settings.n_ctx = settings.n_batch = streams * max(length, 512)
    settings.n_ubatch, settings.kv_unified = step, unified_kv
    cores = len(os.sched_getaffinity(0))
    settings.n_threads = settings.n_threads_batch = min(8, cores) if llama.llama_supports_gpu_offload() else cores
    settings.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_ENABLED
    handle = llama.llama_init_from_model(model, settings)
    if not handle:
        raise RuntimeError("llama.cpp cannot make a context")
    batch = llama.llama_batch_init(settings.n_batch, 0, 1)
    yield Context(handle, batch, llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model)))
    llama.llama_batch_free(batch)
    llama.llama_free(handle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("prompt", type=int, help="the long prompt's length")
    parser.add_argument("tokens", type=int, help="rounds to time")
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--alone", action="store_true", help="one stream only, and the prompt in one batch")
    arguments = parser.parse_args()

    def report(what: str, setting: str, rate: float) -> None:
        print(json.dumps({"what": what, "setting": setting, "rate": rate, "version": llama.__version__}), flush=True)

    llama.llama_log_set(llama.llama_log_callback(), None)  # its own logger, not the package's Python
    llama.llama_backend_init()
    if not arguments.cpu and not llama.llama_supports_gpu_offload():
        parser.exit(1, "this llama-cpp-python was built without CUDA, or finds no GPU\n")
    placement = llama.llama_model_default_params()
    placement.n_gpu_layers = 0 if arguments.cpu else -1
    model = llama.llama_model_load_from_file(os.fsencode(arguments.model), placement)
    if not model:
        parser.exit(1, f"llama.cpp cannot load {arguments.model}\n")

    length = SHORT_PROMPT + WARM_UP_ROUNDS + arguments.tokens
    with context(model, 1, length, 512) as one:
        report("one", "", one.decode_rate(1, arguments.tokens))
    for unified_kv in () if arguments.alone else (False, True):
        with context(model, STREAMS, length, 512, unified_kv) as many:
            report("many", f"kv_unified {unified_kv}", many.decode_rate(STREAMS, arguments.tokens))
    for batches in (1,) if arguments.alone else (4, 2, 1):
        step = arguments.prompt // batches
        with context(model, 1, arguments.prompt, step) as one:
            report("prompt", f"n_ubatch {step}", one.prompt_rate(arguments.prompt))


if __name__ == "__main__":
    main()
