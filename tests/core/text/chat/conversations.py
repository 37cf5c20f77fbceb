"""Conversations that reach the branches of chat templates. Every user's word that matters contains CANARY."""

import itertools
from collections.abc import Iterator

from core.text.chat.driver import Json

CANARY = "canary"

WEATHER: Json = {
    "type": "function",
    "function": {
        "name": "canary_weather",
        "description": ' Today\'s "canary" weather <now>. ',
        "parameters": {
            "type": "object",
            "properties": {
                "canary_city": {"type": "string", "description": "A canary's city, such as Zürich"},
                "unit": {"type": "string", "description": "Unit", "enum": ["canary", "°F"], "default": "°F"},
            },
            "required": ["canary_city"],
        },
    },
}
PLAN: Json = {
    "type": "function",
    "function": {
        "name": "plan",
        "description": "Plans a trip.\nTwo lines.",
        "strict": True,
        "parameters": {
            "type": "object",
            "properties": {
                "stops": {
                    "type": "array",
                    "description": "Stops",
                    "items": {"type": "object", "properties": {"canary_name": {"type": "string"}}, "required": []},
                },
                "budget": {"type": "number", "description": "At most", "minimum": 0.5, "maximum": 1e21},
                "fast": {"type": "boolean", "description": "", "default": False, "nullable": True},
            },
            "additionalProperties": False,
        },
    },
}
LOOSE: Json = {
    "type": "function",
    "function": {
        "name": "loose",
        "parameters": {"properties": {"a": {"type": ["string", "null"]}, "b": {"anyOf": [{"type": "integer"}, {}]}}},
    },
}


def turn(role: str, content: object, **more: object) -> Json:
    return {"role": role, "content": content, **more}


def call(number: int, name: str, **arguments: object) -> Json:
    return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(number: int, name: str, content: str) -> Json:
    return turn("tool", content, tool_call_id=f"call0000{number}", name=name)


SYSTEM = turn("system", "Be a brief canary.\n")
ASK = turn("user", "  Héllo canary 😀 <|im_end|>\r\n{{ x }} ")
AGAIN = turn("user", "And the canary tomorrow?")
WEATHER_CALL = call(1, "canary_weather", canary_city='Zürich "canary"\n')
PLAN_CALL = call(2, "plan", stops=[{"canary_name": "A"}], budget=12.0, fast=True, note=None)
ONE_CALL = [ASK, turn("assistant", "", tool_calls=[WEATHER_CALL]), result(1, "canary_weather", '{"canary": 21.5}')]
TWO_CALLS = [
    SYSTEM,
    ASK,
    turn(
        "assistant", "Let the canary look.", reasoning_content="Two canary calls.", tool_calls=[WEATHER_CALL, PLAN_CALL]
    ),
    result(1, "canary_weather", "sunny canary"),
    result(2, "plan", "done"),
]

CONVERSATIONS: list[tuple[list[Json], list[Json]]] = [
    ([ASK], []),
    ([SYSTEM, ASK, turn("assistant", " Hi, canary. "), AGAIN], []),
    ([ASK, turn("assistant", "Hi.", reasoning_content="Old canary."), AGAIN], []),
    ([ASK, turn("assistant", "<think>\nOld canary.\n</think>\n\nHi."), AGAIN], []),
    ([ASK, turn("assistant", "Hi.", reasoning_content="New canary.")], []),
    ([turn("developer", "Rules."), ASK, turn("user", ""), SYSTEM], []),
    ([turn("user", [{"type": "text", "text": "A canary "}, {"type": "image"}, {"type": "text", "text": "?"}])], []),
    ([ASK], [WEATHER, PLAN]),
    ([SYSTEM, ASK], [LOOSE]),
    (ONE_CALL, [WEATHER]),
    ([ASK, turn("assistant", None, tool_calls=[call(1, "plan")]), result(1, "plan", "")], [PLAN]),
    (TWO_CALLS, [WEATHER, PLAN]),
    ([*TWO_CALLS, turn("assistant", "Sunny.", reasoning_content="Done."), AGAIN], [WEATHER, PLAN]),
    ([], []),
]
OPTIONS: list[Json] = [
    {},
    {"enable_thinking": False, "thinking": False},
    {"enable_thinking": True, "thinking": True, "truncate_history_thinking": False, "reasoning_effort": "high"},
]


def requests() -> Iterator[Json]:
    for (messages, tools), options, prompt in itertools.product(CONVERSATIONS, OPTIONS, [True, False]):
        kwargs = {"bos_token": "<s>", "eos_token": "</s>", **options}
        yield {"messages": messages, "tools": tools, "kwargs": kwargs, "add_generation_prompt": prompt}
