"""Times the CPU target and conda-forge's llama.cpp on stand-ins of Nano 4B, with a thread for each core allowed."""

import os
from dataclasses import replace

from benchmark.language import parser_for, scratch_folder, serve, timed
from benchmark.results import Section
from benchmark.traffic import REPLY_ROOM
from reference import gguf_tiled
from reference.geometry import NANO_4B
from reference.llama_cpp import LlamaCpp, UnavailableError

MIXES = {"Q8_0": gguf_tiled.q8_0, "Q4_K": gguf_tiled.q4_k}
TOY_4B = replace(NANO_4B, pattern="M-*-", vocab=2048, hidden=320, mamba_heads=16, heads=8, mlp_width=512)
PROMPT, REPLY = 512, 8


def main() -> None:
    parser = parser_for("cpu", __doc__)
    parser.add_argument("--formats", nargs="+", choices=MIXES, default=list(MIXES))
    parser.add_argument("--repeats", type=int, default=2, help="each engine's best run counts")
    arguments = parser.parse_args()
    geometry = TOY_4B if arguments.toy else NANO_4B
    try:
        llama = LlamaCpp(arguments.build_dir)
    except UnavailableError as reason:
        parser.exit(1, f"{reason}\n")
    flags = f"--target cpu --context {PROMPT + REPLY_ROOM} --parallel 1 --no-drafts --prompt-cache-gib 0".split()
    for name in arguments.formats:
        section = Section(f"cpu-{name.lower()}", arguments.build_dir, "cpu")
        with scratch_folder() as scratch:
            folder = (arguments.folder or scratch) / name
            file = min(folder.glob("*.gguf"), default=None) or gguf_tiled.write(geometry, folder, MIXES[name])
            with timed("tf-host"), serve(arguments.build_dir, geometry.vocab, "--model", file, *flags) as client:
                runs = range(arguments.repeats)
                decode = max(client.decode(1, REPLY, prompt_tokens=1).tokens_per_second for _ in runs)
                prompt = max(client.prompt_rate(PROMPT) for _ in runs)
            with timed("llama.cpp"):
                peer = llama.rates(file, PROMPT, REPLY, len(os.sched_getaffinity(0)), arguments.repeats)
        section.compare(f"CPU, Nano 4B in {name}, one stream", decode, peer.decode, "tokens/s", peer.build)
        section.compare(f"CPU, Nano 4B in {name}, prompt", prompt, peer.prompt, "tokens/s", peer.build)


if __name__ == "__main__":
    main()
