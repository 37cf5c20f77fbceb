"""Calling a weather tool. Its name and its parameter's name vary, so the model must read them from the definition."""

import json
from dataclasses import dataclass
from typing import Any

from models.train.scenes import picture
from models.train.skills import Exchange, Message, beyond_me
from models.train.words import Dice

CITIES = (
    "Paris|London|Berlin|Madrid|Rome|Oslo|Tokyo|Beijing|Shanghai|Delhi|Mumbai|Cairo|Lagos|Sydney|Toronto|Chicago|Boston"
    "|Seattle|New York|San Francisco|Los Angeles|Mexico City|São Paulo|Rio de Janeiro|Buenos Aires|Cape Town|Zürich"
    "|Amsterdam|Dublin|Vienna|Prague|Warsaw|Istanbul|Dubai|Singapore|Hong Kong|Seoul|Bangkok|St. Louis|Austin|Lima"
)
HELD_OUT_CITIES = (
    "Lisbon|Nairobi|Helsinki|Reykjavik|Wellington|Montreal|Kyoto|Denver|Bogotá|Kuala Lumpur|San Diego|Edinburgh|Hanoi"
    "|Marrakesh|Salt Lake City|Ouagadougou|Melbourne|Copenhagen|Tbilisi|Addis Ababa"
)
QUESTIONS = (
    "what is the weather in {city}|what's the weather in {city}|what is the weather like in {city}|weather in {city}"
    "|what's the weather like in {city}|how is the weather in {city}|how's the weather in {city}|weather for {city}"
    "|tell me the weather in {city}|check the weather in {city}|get the weather for {city}|is it raining in {city}"
    "|what is the current weather in {city}|can you check the weather in {city}|look up the weather in {city}"
    "|what is the temperature in {city}|how warm is it in {city}|how cold is it in {city}|is it sunny in {city}"
    "|what is the forecast for {city}|give me the forecast for {city}|I want to know the weather in {city}"
    "|do I need an umbrella in {city}|use the tool to get the weather in {city}|what's the weather today in {city}"
)
CONDITIONS = "sunny|cloudy|rain|light rain|snow|windy|foggy|clear|overcast|partly cloudy|stormy|drizzle|humid"
VERBS = "get|get|get|fetch|lookup|check|find|query|read"
OTHER_SUBJECTS = "time|news|stock_price|email|file|web|calendar|route|population|user|recipe"


@dataclass(frozen=True)
class Toolbox:
    """`function` and `parameter` name the weather tool among the definitions, if there is one."""

    definitions: list[dict[str, Any]]
    function: str = ""
    parameter: str = ""


def _function_name(dice: Dice, subject: str) -> str:
    verb = dice.made_up_word() if dice.chance(0.15) else dice.one_of(VERBS)
    words = [verb] * dice.chance(0.85) + ["current"] * dice.chance(0.2) + [subject]
    if dice.chance(0.2):
        words.append(dice.one_of("info|now|report|data|api|tool|lookup|" + dice.made_up_word()))
    return words[0] + "".join(map(str.capitalize, words[1:])) if dice.chance(0.1) else "_".join(words)


def _field(dice: Dice, descriptions: str) -> dict[str, Any]:
    field = {"type": "string"}
    if dice.chance(0.45):
        field["description"] = dice.sentence(5) if dice.chance(0.3) else dice.one_of(descriptions)
    return dict(reversed(field.items())) if dice.chance(0.15) else field


def _definition(dice: Dice, name: str, subject: str, fields: dict[str, Any], required: list[str]) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "object", "properties": fields}
    if dice.chance(0.7):
        schema["required"] = required
    if dice.chance(0.1):
        schema["additionalProperties"] = False
    function = {"name": name, "parameters": schema}
    if dice.chance(0.85):
        opening = dice.one_of("Get the|Get the current|Get current|Look up the|Returns the|Fetch the|Current|Tells the")
        place = dice.one_of(
            " for a city| in a city| in a given location| for a location| at a place|| " + dice.sentence(6)
        )
        function["description"] = f"{opening} {subject}{place}{dice.one_of('.|')}"
    return {"type": "function", "function": function}


def _other_tool(dice: Dice) -> dict[str, Any]:
    subject = dice.made_up_word() if dice.chance(0.3) else dice.one_of(OTHER_SUBJECTS)
    parameter = dice.one_of("query|path|id|text|zone|city|symbol|" + dice.made_up_word())
    fields = {parameter: _field(dice, "What to look for|The name")} if dice.chance(0.7) else {}
    return _definition(dice, _function_name(dice, subject), subject, fields, list(fields))


def toolbox(dice: Dice) -> Toolbox:
    if dice.chance(0.06):
        return Toolbox([_other_tool(dice)])
    subject = dice.one_of("weather|weather|weather|weather|weather|weather|forecast|temperature")
    function = _function_name(dice, subject)
    parameter = dice.one_of("city|city|city|location|location|place|city_name|town|name|where|" + dice.made_up_word())
    place = "The city|City name|The name of the city|The city and state, e.g. San Francisco, CA|City and country|Where"
    fields = [(parameter, _field(dice, place))]
    if dice.chance(0.2):
        unit = _field(dice, "The unit|Temperature unit") | (
            {"enum": ["celsius", "fahrenheit"]} if dice.chance(0.7) else {}
        )
        fields.insert(dice.chance(0.8), (dice.one_of("unit|unit|units|format|days"), unit))
    definitions = [_definition(dice, function, subject, dict(fields), [parameter])]
    if dice.chance(0.22):
        definitions.insert(dice.randrange(2), _other_tool(dice))
    return Toolbox(definitions, function, parameter)


def _city(dice: Dice) -> str:
    if dice.held_out:
        return dice.one_of(HELD_OUT_CITIES)
    words = [dice.made_up_word().capitalize() for _ in range(dice.choice([1, 1, 1, 1, 2, 2, 3]))]
    city = dice.one_of(CITIES) if dice.chance(0.2) else dice.one_of(" | | | | |-").join(words)
    if dice.chance(0.06):
        city += ", " + dice.choice([dice.made_up_word().capitalize(), dice.made_up_word()[:2].upper()])
    return city.lower() if dice.chance(0.1) else city


def _result(dice: Dice, city: str) -> str:
    degrees = dice.randint(-20, 104)
    condition = dice.made_up_word() if dice.chance(0.2) else dice.one_of(CONDITIONS)
    if dice.chance(0.15):
        return dice.sentence(8)
    if dice.chance(0.55):
        temperature = f"{degrees}{dice.one_of('°C|°F| C|C| degrees')}"
        forms = "{t}, {c}|{c}, {t}|{t} and {c}|{c} and {t}|{C}, {t}|{t}|{c}|It is {t} and {c}.|{C}, {t} in {city}"
        return dice.one_of(forms).format(t=temperature, c=condition, C=condition.capitalize(), city=city)
    fields: list[tuple[str, object]] = [
        (dice.one_of("temperature|temperature|temp|temp_c|celsius"), dice.choice([degrees, degrees, degrees + 0.5])),
        (dice.one_of("condition|conditions|sky|weather|summary|" + dice.made_up_word()), condition),
        dice.choice([("city", city), ("unit", "celsius"), ("humidity", dice.randrange(100))]),
    ]
    kept = dice.sample(fields, dice.randint(1, 3))
    return json.dumps(dict(kept), ensure_ascii=False, separators=(",", ":") if dice.chance(0.2) else None)


def weather(dice: Dice, tools: Toolbox, sees: bool) -> Exchange:
    city = _city(dice)
    when = dice.one_of(" today| now| right now| tomorrow| at the moment") if dice.chance(0.25) else ""
    prompt = dice.phrase(dice.one_of(QUESTIONS) + when + dice.ending(), city=city)
    if not tools.function:
        return beyond_me(prompt)
    call = {"type": "function", "function": {"name": tools.function, "arguments": {tools.parameter: city}}}
    result = _result(dice, city)
    shown = [picture(dice)] if sees and dice.chance(0.15) else []
    parts = dice.sample([result, *(scene.prompt for scene in shown)], 1 + len(shown))
    lines = [f"The weather in {city}: {result}", *(scene.description for scene in shown)]
    messages: list[Message] = [
        {"role": "user", "content": prompt},
        {"role": "assistant", "reasoning_content": "I should call the tool.", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": dice.one_of("|\n").join(parts)},
        {"role": "assistant", "reasoning_content": "I should report it.", "content": "\n".join(lines)},
    ]
    return Exchange(messages, ["tool call", "tool picture" if shown else "tool result"], shown)
