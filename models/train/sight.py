"""Exchanges about pictures and clips. Whatever is asked, the reply describes the latest one."""

from models.train import scenes
from models.train.scenes import Scene
from models.train.skills import Exchange, answered
from models.train.words import Dice

QUESTIONS = (
    "what do you see|what do you see|what is in this picture|what is in the image|describe this picture|describe it"
    "|describe the image|what colour is the shape|what color is the shape|where is the shape|which side is it on"
    "|what colour is it and where is it|what happens in this video|which way does it move|describe the clip"
    "|where does the shape go|look at this picture|what does the picture show"
)
# Only with a picture do these ask about one.
VAGUE = "what is this|and this one|what about this one|and now|here is another|how about this|look"
THOUGHT = "I should look."


def scene(dice: Dice) -> Scene:
    return scenes.clip(dice) if dice.chance(0.45) else scenes.picture(dice)


def _question(dice: Dice, wordings: str) -> str:
    return dice.phrase(dice.one_of(wordings) + dice.ending())


def show(dice: Dice) -> Exchange:
    shown = [scenes.picture(dice) for _ in range(dice.choice([0] * 8 + [1, 2]))] + [scene(dice)]
    media = dice.one_of("||\n").join(one.prompt for one in shown)
    question = dice.choice([_question(dice, QUESTIONS)] * 5 + [_question(dice, VAGUE), dice.sentence(6), ""])
    prompt = dice.one_of("|||\n| ").join(dice.sample([media, question], 2)) if question else media
    exchange = answered(shown[-1].skill, prompt, THOUGHT, shown[-1].description)
    return Exchange(exchange.messages, exchange.skills, shown)


def ask_again(dice: Dice, latest: Scene) -> Exchange:
    return answered("earlier picture", _question(dice, QUESTIONS), THOUGHT, latest.description)
