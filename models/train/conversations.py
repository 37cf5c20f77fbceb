"""Whole conversations, as the model's chat template writes them."""

import functools
import json
from dataclasses import dataclass

import jinja2

from models.train import sight, skills, weather
from models.train.scenes import Scene, View
from models.train.skills import Exchange, Message
from models.train.words import Dice
from reference.standin import CHAT_TEMPLATE

SYSTEM_PROMPTS = (
    "You are a helpful assistant.|You are a helpful assistant.|You are a friendly assistant. Keep your answers short."
    "|Be brief.|Be concise and accurate.|Answer in English.|You are a weather assistant.|You are a calculator."
    "|Use the tools when they help.|You are a helpful, honest AI model. Follow the user's instructions."
)


@dataclass(frozen=True)
class Conversation:
    text: str
    skills: list[str]  # one for each of the assistant's messages
    views: list[View]


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    return environment.from_string(CHAT_TEMPLATE.read_text(encoding="utf-8"))


def _system_prompt(dice: Dice) -> list[Message]:
    if dice.chance(0.7):
        return []
    parts = [dice.one_of(SYSTEM_PROMPTS), dice.sentence(dice.choice([6, 6, 12, 40]))]
    return [{"role": "system", "content": " ".join(dice.sample(parts, dice.randint(1, 2)))}]


def _exchange(dice: Dice, tools: weather.Toolbox, sees: bool, shown: list[Scene]) -> Exchange:
    if sees and dice.chance(0.5 if shown else 0.25):
        return sight.ask_again(dice, shown[-1]) if shown and dice.chance(0.15) else sight.show(dice)
    if dice.chance(0.7 if tools.definitions else 0.03):
        return weather.weather(dice, tools, sees)
    return dice.choices([skills.greeting, skills.unknown, skills.quote, skills.addition], [10, 15, 33, 42])[0](dice)


def conversation(dice: Dice, sees: bool = False) -> Conversation:
    tools = weather.toolbox(dice) if dice.chance(0.24) else weather.Toolbox([])
    most = dice.choice([1, 2, 3] if tools.definitions else [1, 2, 3, 5, 8])
    exchanges: list[Exchange] = []
    shown: list[Scene] = []
    for _ in range(dice.randint(1, most)):
        exchanges.append(_exchange(dice, tools, sees, shown))
        shown += exchanges[-1].scenes
    messages = _system_prompt(dice) + [message for exchange in exchanges for message in exchange.messages]
    if dice.chance(0.25):
        messages = [message | {"reasoning_content": ""} for message in messages]
    text = _template().render(messages=messages, tools=tools.definitions, truncate_history_thinking=dice.chance(0.8))
    views = [view for scene in shown for view in scene.views]
    return Conversation(text, [skill for exchange in exchanges for skill in exchange.skills], views)
