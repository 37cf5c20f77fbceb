"""Texts for the tokenizer's tests: prose in many scripts, seeded noise, and long runs that tempt quadratic time."""

import functools
import random
import string
import unicodedata
from collections.abc import Sequence

PROSE = [
    "",
    "The ferry didn't leave until 7:45, so we've waited; I'M SURE they'LL apologise. It's McAllister's iPhone.",
    "L'été dernier, où étiez-vous ? « À Besançon », répondit-elle, le cœur léger.",
    "Zwölf Bäcker grüßten höflich über die STRAẞE; Donaudampfschifffahrtsgesellschaft.",
    "¿Cuántos años tiene el niño? ¡Mañana cumplirá 12! Não há pão na estação.",
    "İstanbul'da ılık bir yağmur yağıyor. Żółta łódź płynie. Čtyři řeky. ǅungla ǈubav.",
    "Hôm nay trời đẹp, chúng tôi đi dạo quanh hồ và uống cà phê sữa đá.",
    "Вчера шёл снег, а СЕГОДНЯ светит солнце. Їжак знайшов ґудзик.",
    "Η θάλασσα ήταν ήσυχη το πρωί· ΟΔΥΣΣΕΥΣ, ᾠδή.",
    "ذَهَبَ الوَلَدُ إلى السوق واشترى ٣ تفاحات، ثم عاد. می‌خواهم ۱۲ کتاب بخوانم ﷺ",
    "הַיֶּלֶד קָרָא סֵפֶר בַּגִּנָּה, ואחר כך הלך לישון.",
    "आज सुबह बारिश हुई और बच्चे १२ बजे स्कूल से लौटे। क़लम কাল আমরা নদীর ধারে যাব।",
    "இன்று காலை மழை பெய்தது. ఈ రోజు వాతావరణం బాగుంది. ഇന്ന് നല്ല മഴയാണ്.",
    "วันนี้อากาศดีมากเราจึงไปเดินเล่นที่ริมแม่น้ำ ๑๒๓ ສະບາຍດີ សួស្តី မင်္ဂလာပါ བོད་སྐད།",
    "今天早上下了一场大雨，街上的人都打着伞。臺灣的夜市很熱鬧！２０２４年三月。",
    "昨日、コーヒーを飲みながら本を読みました。ｶﾀｶﾅとＡＢＣ、々〆ヶ。",
    "오늘은 날씨가 맑아서 공원에 갔습니다. \u1112\u1161\u11ab\u1100\u1173\u11af \uac00\u11a7",
    "დილა მშვიდობისა. Բարի լույս։ ሰላም ነው። ᏣᎳᎩ ᠮᠣᠩᠭᠣᠯ\u180eᠠ \u180e\u180e a",
    "👩‍👩‍👧‍👦 🇳🇿 👍🏽 ❤️ 1️⃣ 🧑🏿‍🚀 𝔘𝔫𝔦 𠜎𠜱 ∑ᵢ xᵢ² ≠ ½ Ⅷ ① ﬁ Å Ω",
    "e\u0301 A\u030a q\u0323\u0307 q\u0307\u0323 \u0301alone Z\u0351\u036b\u0343a\u0334\u0321",
    "def f(x):\n\tif x >= 0x1F:\r\n        return {'a': [1, 2.5e-3]}  # ok\n\n\n// c/\n/* d */\n",
    "https://example.org/a/b?q=1&r=%20#top  user@example.org  C:\\dir\\file  3.14159 1,000,000",
    " lead  two   three\u00a0nbsp\u2003em\u3000wide\u2028line\u0085next\x0b\x0c\x1c\x1f \u200b\ufeff trail  ",
    "\x00\x01\x04\x7f\u00ad\ufffd\uffff\U0010ffff\ue000",
    "<|im_start|>user\nhi<|im_end|>\n<think></think><tool_call> <s></s> <|im_start <SPECIAL_99><SPECIAL_990>",
]

_SPACES = " \t\n\r\x0b\x0c\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000"


@functools.cache
def _alphabets() -> list[str]:
    """One for each general category, of characters old enough that every library's Unicode tables have them."""
    by_category: dict[str, list[str]] = {}
    for character in map(chr, range(0x20000)):
        by_category.setdefault(unicodedata.ucd_3_2_0.category(character), []).append(character)
    del by_category["Cn"], by_category["Cs"]
    emoji = "".join(map(chr, range(0x1F600, 0x1F650)))
    return ["".join(group) for group in by_category.values()] + [emoji] + 5 * [_SPACES, " ", string.printable]


def noise(seed: int, count: int, words: Sequence[str] = ()) -> list[str]:
    """Short runs from one category at a time, mixed with `words`."""
    rng = random.Random(seed)

    def run() -> str:
        if words and rng.random() < 0.3:
            return rng.choice(words)
        return "".join(rng.choices(rng.choice(_alphabets()), k=rng.randint(1, 4)))

    return ["".join(run() for _ in range(rng.randint(1, 25))) for _ in range(count)]


def long_runs(size: int) -> dict[str, str]:
    """Each has about `size` bytes."""
    units = {
        "one letter": "a",
        "capitals": "A",
        "capitals and Han": "A中",
        "Han": "中文",
        "spaces": " ",
        "newlines": "\n",
        "spaces and newlines": "  \n",
        "marks": "\u0301\u0323",
        "digits": "7",
        "punctuation": "=",
        "emoji": "👍",
        "unfinished added tokens": "<SPECIAL_99",
    }
    runs = {name: unit * (size // len(unit.encode())) for name, unit in units.items()}
    runs["random letters"] = "".join(random.Random(0).choices(string.ascii_lowercase, k=size))
    runs["spaces before a word"] = "\n" + " " * size + "x"
    return runs
