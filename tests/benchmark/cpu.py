"""Times the CPU target and llama-cpp-python on stand-ins of Nano 4B, with a thread for each core allowed."""

import sys
from dataclasses import replace

from benchmark.language import parser_for, scratch_folder, serve, timed
from benchmark.llama import compare_with_best, peer_trials, require_peer
from benchmark.results import Section
from benchmark.traffic import REPLY_ROOM
from reference import gguf_tiled
from reference.geometry import NANO_4B

MIXES = {"Q8_0": gguf_tiled.q8_0, "Q4_K": gguf_tiled.q4_k}
TOY_4B = replace(NANO_4B, pattern="M-*-", vocab=2048, hidden=320, mamba_heads=16, heads=8, mlp_width=512)
PROMPT, REPLY = 512, 32


def main() -> None:
    parser = parser_for("cpu", __doc__)
    parser.add_argument("--formats", nargs="+", choices=MIXES, default=list(MIXES))
    arguments = parser.parse_args()
    geometry = TOY_4B if arguments.toy else NANO_4B
    require_peer(parser)
    flags = f"--target cpu --context {PROMPT + REPLY_ROOM} --parallel 1 --no-drafts --prompt-cache-gib 0".split()
    for name in arguments.formats:
        section = Section(f"cpu-{name.lower()}", arguments.build_dir, "cpu")
        with scratch_folder() as scratch:
            folder = (arguments.folder or scratch) / name
            file = min(folder.glob("*.gguf"), default=None) or gguf_tiled.write(geometry, folder, MIXES[name])
            with timed("tf-host"), serve(arguments.build_dir, geometry.vocab, "--model", file, *flags) as client:
                # As for the peer, the better of two prompts counts, and the weights are warm when decoding is timed.
                prompt = max(client.prompt_rate(PROMPT) for _ in range(2))
                decode = client.decode(1, REPLY).tokens_per_second
            with timed("llama.cpp"):
                trials, complete = peer_trials(file, PROMPT, REPLY, "--cpu", "--alone")
        if not complete:
            sys.exit(1)
        compare_with_best(section, f"CPU, Nano 4B in {name}, one stream", decode, trials, "one")
        compare_with_best(section, f"CPU, Nano 4B in {name}, prompt", prompt, trials, "prompt")


if __name__ == "__main__":
    main()
