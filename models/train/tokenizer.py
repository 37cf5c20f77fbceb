"""Trains the byte-level BPE, laid out as Nemotron's."""

import json
import re

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from models.train.conversations import conversation
from models.train.words import Dice
from reference.vocabulary import FIRST_BYTE, FIRST_WORD, NAMED_TOKENS, tokenizer_json

# A letter merges only with letters, never with the space or mark before it. A word then has the same tokens
# wherever it stands, so copying it needs no knowledge of spelling.
MERGEABLE = re.compile(r"[A-Za-z]+|>\n|</")
CONTROL_TOKEN = re.compile("|".join(map(re.escape, NAMED_TOKENS.values())))
SAMPLE_CONVERSATIONS = 3000


def train_tokenizer(size: int) -> Tokenizer:
    dice = Dice(0)
    texts = (CONTROL_TOKEN.sub(" ", conversation(dice).text) for _ in range(SAMPLE_CONVERSATIONS))
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=size - FIRST_BYTE, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    learner.train_from_iterator((MERGEABLE.findall(text) for text in texts), trainer)

    layout = tokenizer_json(FIRST_WORD)
    model = layout["model"]
    model["merges"] = json.loads(learner.to_str())["model"]["merges"]
    for left, right in model["merges"]:
        model["vocab"].setdefault(left + right, len(model["vocab"]))
    return Tokenizer.from_str(json.dumps(layout))


def letter_pieces(tokenizer: Tokenizer) -> list[str]:
    merged = (tokenizer.decode([token]) for token in range(FIRST_WORD, tokenizer.get_vocab_size()))
    return [piece for piece in merged if piece.isalpha()]
