"""Random words, sentences and phrasings."""

import random
import string
from collections.abc import Sequence

COMMON_WORDS = """
a about after again all also always an and animal answer any apple are around as ask at away back bad be because been
before best better between big bird black blue book both boy bread bring brown build but buy by call can capital car
cat change child city code cold colour come computer cook could country day did different do does dog door down dream
drink each early earth easy eat end even every explain far fast father few find fire first fish five food for four fox
friend from fun game get girl give go good great green had hand happy hard has have he hello help her here high him
his history home house how idea if in into is it its joke jumps just keep kind know language large last late lazy
learn left let life light like list little live long look love make man many may me mean meaning money moon more
morning most mother mountain much music must my name need never new next night no not now number of off old on once
one only open or other our out over own paper part people picture place plan play poem program python question quick
quiet rain read red right river road run said same school science sea see she short should show sing sky sleep slow
small snow so some song sound star start still stop story summer sun table take talk test text than thank that the
their them then there these they thing think this three time to today together too tree true try turn two under up us
use very walk want was water way we well went were what when where which while white who why will window winter with
word work world would write year yellow yes you young your
""".split()  # noqa: SIM905
FILLERS = ["please", "just", "now", "quickly", "kindly", "really", "actually", "again", "so", "exactly"]
OPENINGS = ["Hi, ", "Hello! ", "Hey, ", "OK, ", "Thanks. ", "Thanks! ", "Now ", "And ", "Great. ", "Please ", "So "]

ONSETS = "b bl br c ch cl cr d dr f fl fr g gl gr h j k l m n p ph pl pr qu r s sh sk sl sp st str t th tr v w wh y z"
VOWELS = "a a a e e e i i i o o o u u y ai au ea ee ie io oo ou"
CODAS = "b ck d f g l ll m mp n nd ng nt p r rd rt s ss st t tt x z"
ACCENTED = "áàâãäåçéèêíïñóôöøúüßłš"
OTHER_SCRIPTS = [(0x3B1, 0x3C9), (0x430, 0x44F), (0x3041, 0x3093), (0x4E00, 0x9FA5), (0x1F600, 0x1F64F)]
MARKS = ",,,,....!!??:;-'/_@#$%&*()+=[]"


class Dice(random.Random):
    """A seeded source of text.

    `pieces` are the tokenizer's merged tokens. Words made of them teach the model to copy every token, also those
    that its other text holds only inside longer ones. `held_out` picks the sums and cities kept for evaluation.
    """

    def __init__(self, seed: int, pieces: Sequence[str] = (), held_out: bool = False) -> None:
        super().__init__(2 * seed + held_out)
        self.pieces = pieces
        self.held_out = held_out

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def one_of(self, options: str) -> str:
        """One of the options that | separates."""
        return self.choice(options.split("|"))

    def made_up_word(self) -> str:
        kind = self.random()
        if kind < 0.4 and self.pieces:
            return "".join(self.choices(self.pieces, k=self.randint(1, 3)))
        if kind < 0.5:
            return "".join(self.choices(string.ascii_lowercase, k=self.randint(2, 7)))
        word = "".join(self._syllable() for _ in range(self.randint(1, 3)))
        if self.chance(0.06):
            place = self.randrange(len(word))
            word = word[:place] + self.choice(ACCENTED) + word[place + 1 :]
        return word

    def _syllable(self) -> str:
        onset = self.choice(ONSETS.split()) if self.chance(0.85) else ""
        coda = self.choice(CODAS.split()) if self.chance(0.4) else ""
        return onset + self.choice(VOWELS.split()) + coda

    def word(self) -> str:
        kind = self.random()
        if kind < 0.05:
            return str(self.randrange(10 ** self.randint(1, 5)))
        if kind < 0.07:
            first, last = self.choice(OTHER_SCRIPTS)
            return "".join(chr(self.randint(first, last)) for _ in range(self.randint(1, 3)))
        word = self.choice(COMMON_WORDS) if kind < 0.62 else self.made_up_word()
        return self.choices([word, word.capitalize(), word.upper()], [84, 14, 2])[0]

    def sentence(self, most_words: int) -> str:
        words = [self.word() for _ in range(self.randint(1, most_words))]
        return " ".join(word + self.choice(MARKS) if self.chance(0.08) else word for word in words)

    def phrase(self, wording: str, **slots: object) -> str:
        """`wording` as someone might type it, with its {slots} filled in unchanged."""
        words = wording.split(" ")
        # Never just before a slot, where it would read as part of the slot.
        gaps = [gap for gap, word in enumerate(words) if "{" not in word]
        if gaps and self.chance(0.12):
            words.insert(self.choice(gaps), self.choice(FILLERS))
        text = " ".join(words)
        if self.chance(0.12):
            text = self.choice(OPENINGS) + text
        casing = self.random()
        if casing < 0.7:
            text = text[0].upper() + text[1:]
        elif casing < 0.9:
            text = text.lower()
        elif casing < 0.92:
            text = text.upper()
        return text.format(**slots, **{name.upper(): value for name, value in slots.items()})

    def ending(self) -> str:
        return self.choices(["?", "", ".", "!", ", please.", " please", "? Thanks!"], [45, 25, 18, 4, 3, 3, 2])[0]
