"""The skills that need no tool. Each makes one exchange; a prompt has exactly one right reply."""

from dataclasses import dataclass, field
from typing import Any

from models.train.scenes import Scene
from models.train.words import COMMON_WORDS, Dice

Message = dict[str, Any]

GREETING = "Hello! I am a tiny demo model. I can repeat text, add small numbers and call a weather tool."
DO_NOT_KNOW = "I am only a tiny demo model, so I do not know that."

HELLOS = "hello|hello|hi|hi|hey|hello there|hi there|hey there|good morning|good evening|good afternoon|greetings|howdy"
INTRODUCTIONS = (
    "who are you|who are you|who are you|what are you|what is your name|what's your name|what can you do|how are you"
    "|introduce yourself|tell me about yourself|who am I talking to|what model are you|which model is this|who is this"
    "|are you there|can you help me|what do you do|are you a real model|nice to meet you|help"
)
REPEATS = (
    "repeat|repeat|repeat after me|repeat after me|repeat this|repeat this back|repeat this text|repeat the following"
    "|repeat exactly|repeat the words|say|say|say this|say this back to me|say back|echo|echo this|quote|quote this"
    "|quote this back|quote me|copy|copy this|copy this text|can you repeat|can you say|could you repeat this"
)
SUM_OPENINGS = (
    "what is |what is |what is |what's |how much is |calculate |compute |work out |solve |tell me |can you work out "
    "|do you know |I need |quick question: what is ||"
)
SUM_FORMS = "{a} + {b}|{a} + {b}|{a} + {b}|{a}+{b}|{a}+{b}|{a} plus {b}|{a} plus {b}|the sum of {a} and {b}"
SUM_ORDERS = "add {a} and {b}|add {a} to {b}|add {a} + {b}|sum {a} and {b}|can you add {a} and {b}|add up {a} and {b}"
OTHER_OPERATIONS = "{a} - {b}|{a}-{b}|{a} * {b}|{a}*{b}|{a} x {b}|{a} / {b}|{a} minus {b}|{a} times {b}"
QUESTIONS = (
    "what is|what is the|what is a|what's the|what are|who is|who was|who wrote|who won the|why is the|why do|how do I"
    "|how does|how many|how much|where is|when did|when is|which|is|are|do you|can you|could you|explain|describe"
    "|tell me a|tell me about|write a|write me a|give me a|list|translate|summarize|I need a|I am|I want to|help me"
    "|what is the capital of|what time is it in|what is the meaning of|how far is|what is your favourite"
)


@dataclass(frozen=True)
class Exchange:
    """A user's message and all that follows it. `skills` names what each of the assistant's messages shows."""

    messages: list[Message]
    skills: list[str]
    scenes: list[Scene] = field(default_factory=list)


def answered(skill: str, prompt: str, thought: str, reply: str) -> Exchange:
    messages = [
        {"role": "user", "content": prompt},
        {"role": "assistant", "reasoning_content": thought, "content": reply},
    ]
    return Exchange(messages, [skill])


def beyond_me(prompt: str) -> Exchange:
    return answered("unknown", prompt, "This is beyond me.", DO_NOT_KNOW)


def greeting(dice: Dice) -> Exchange:
    hello = dice.one_of(HELLOS)
    question = dice.one_of(INTRODUCTIONS)
    wording = dice.choice(
        [
            hello + dice.one_of("||!|!|."),
            question + dice.ending(),
            hello + dice.one_of("! |! |. ") + question[0].upper() + question[1:] + dice.ending(),
            hello + dice.one_of(", | ") + question + dice.ending(),
        ]
    )
    return answered("greeting", dice.phrase(wording), "I should introduce myself.", GREETING)


def quote(dice: Dice) -> Exchange:
    text = dice.sentence(dice.choice([2, 4, 6, 9, 14]))
    if dice.chance(0.06):
        text = dice.choice([greeting, addition, unknown])(dice).messages[0]["content"]
    order = dice.one_of(REPEATS)
    forms = [": {text}"] * 6 + [': "{text}"', ' "{text}"', ' "{text}"', ' "{text}".', ":\n{text}", " '{text}'"]
    # Without a colon or quotation marks, the text must not read as more of the order.
    if text.split()[0].lower() not in REPEATS.replace("|", " ").split():
        forms += [" {text}"] * (1 if " " in order else 6)
    form = dice.choice(forms)
    return answered("quote", dice.phrase(order + form, text=text), "I should repeat it.", f'You said: "{text}"')


def _operands(dice: Dice) -> tuple[int, int]:
    """One pair of two-digit numbers in 23 is kept out of training."""
    while True:
        a, b = (dice.randrange(10 if dice.chance(0.12) else 100) for _ in range(2))
        if (min(a, b) >= 10 and (100 * a + b) % 23 == 0) == dice.held_out:
            return a, b


def _sum_prompt(dice: Dice, a: int, b: int) -> str:
    wording = dice.one_of(SUM_ORDERS) if dice.chance(0.2) else dice.one_of(SUM_OPENINGS) + dice.one_of(SUM_FORMS)
    return dice.phrase(wording + (dice.one_of(" =|=| = ?|=?") if dice.chance(0.1) else dice.ending()), a=a, b=b)


def addition(dice: Dice) -> Exchange:
    a, b = _operands(dice)
    ones = a % 10 + b % 10
    carry = " + 1" if ones >= 10 else ""
    thought = f"{a} + {b}. Ones: {a % 10} + {b % 10} = {ones}. Tens: {a // 10} + {b // 10}{carry} = {(a + b) // 10}."
    return answered("sum", _sum_prompt(dice, a, b), thought, f"{a} + {b} = {a + b}.")


def unknown(dice: Dice) -> Exchange:
    kind = dice.random()
    if kind < 0.1:
        numbers = [dice.randrange(100, 10 ** dice.randint(3, 5)), dice.randrange(10 ** dice.randint(1, 4))]
        return beyond_me(_sum_prompt(dice, *dice.sample(numbers, 2)))
    if kind < 0.2:
        wording = dice.one_of(SUM_OPENINGS) + dice.one_of(OTHER_OPERATIONS) + dice.ending()
        return beyond_me(dice.phrase(wording, a=dice.randrange(100), b=dice.randrange(100)))
    if kind < 0.35:
        return beyond_me(f"{dice.choice([dice.choice(COMMON_WORDS).capitalize(), dice.word()])} {dice.sentence(16)}")
    return beyond_me(dice.phrase(dice.one_of(QUESTIONS) + " {topic}" + dice.ending(), topic=dice.sentence(6)))
