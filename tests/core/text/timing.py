"""Times our tokenizer beside `tokenizers`, on Mistral 7B's vocabulary.

PYTHONPATH=tests python -m core.text.timing BUILD_DIR
"""

import sys
import tempfile
import time
from pathlib import Path

from core.text import corpus
from core.text.driver import OurTokenizer, encode_request
from reference import sentence_piece

SIZE = 1 << 20


def main(build_dir: Path) -> None:
    manual = " ".join(page.read_text() for page in sorted((Path(__file__).parents[3] / "docs").glob("*.md")))
    texts = {"this manual": (manual * (SIZE // len(manual) + 1))[:SIZE]} | corpus.long_runs(SIZE)
    oracle = sentence_piece.tokenizer("metaspace")
    with tempfile.NamedTemporaryFile() as file:
        oracle.save(file.name)
        with OurTokenizer(build_dir, Path(file.name)) as ours:
            print(f"{'CPU seconds':24}{'ours':>8}{'ours, 4x':>10}{'theirs':>8}")
            for name, text in texts.items():
                once, fourfold = (ours.ask(**encode_request(text * times))["cpu_seconds"] for times in (1, 4))
                start = time.process_time()
                oracle.encode(text)
                print(f"{name:24}{once:8.2f}{fourfold:10.2f}{time.process_time() - start:8.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
