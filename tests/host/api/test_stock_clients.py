"""The stock clients against the bundled model, in every dialect."""

import io
from typing import Literal

import pydantic
import pytest
from PIL import Image, ImageDraw

from host.api.talks import TALKS, WEATHER

SUM = "What is 17 + 25?"
TIME = {"name": "get_time", "description": "Get the time", "parameters": {"type": "object", "properties": {}}}


def disc(colour, left):
    picture, file = Image.new("RGB", (128, 128), "white"), io.BytesIO()
    ImageDraw.Draw(picture).ellipse((left, 44, left + 40, 84), colour)
    picture.save(file, "PNG")
    return file.getvalue()


def test_a_tool_loop_with_images(demo, dialect, stream):
    talk = dialect(demo, WEATHER)
    first = talk.user("What is the weather in Paris?").ask(stream)
    assert (first.text, first.calls, first.end) == ("", [("get_weather", {"city": "Paris"})], dialect.CALLED)
    assert first.reasoning == "I should call the tool."

    second = talk.result(first.call_ids[0], "18°C, sunny", disc("red", 8)).ask(stream)
    assert (second.text, second.end) == (
        "The weather in Paris: 18°C, sunny\nThe red shape is on the left.",
        dialect.DONE,
    )
    assert second.cached >= first.tokens[0] - 1

    third = talk.user("What is the weather in Lisbon?").ask(stream)
    assert third.calls == [("get_weather", {"city": "Lisbon"})]
    assert third.call_ids != first.call_ids
    assert talk.result(third.call_ids[0], "rain").ask(stream).text == "The weather in Lisbon: rain"
    assert talk.user("What do you see?", disc("blue", 80)).ask(stream).text == "The blue shape is on the right."


def test_every_dialect_makes_the_same_request(demo):
    def sample(dialect, stream):
        talk, options = dialect(demo, WEATHER), {"extra_body": {"temperature": 2, "seed": 5, "top_p": 1}}
        first = talk.user("What is the weather in Oslo?").ask(stream)
        second = talk.result(first.call_ids[0], "snow").ask(stream, **options, **{dialect.LIMIT: 60})
        return second.reasoning, second.text, second.tokens, second.token_sha

    assert len({sample(dialect, stream) for dialect in TALKS.values() for stream in (False, True)}) == 1


class Place(pydantic.BaseModel):
    country: Literal["France", "Norway"]
    coastal: bool | None


class Forecast(pydantic.BaseModel):
    sky: Literal["sunny", "rain"]
    place: Place


def test_pydantic_parsing(demo, dialect, stream):
    assert isinstance(dialect(demo).user(SUM).parse(stream, Forecast), Forecast)


def test_tool_choice(demo, dialect):
    def ask(question, choice):
        return dialect(demo, WEATHER, TIME).user(question).ask(False, **choice, **{dialect.LIMIT: 200})

    assert ask(SUM, {}).calls == []
    assert ask(SUM, dialect.REQUIRED).calls[0][0] in ("get_weather", "get_time")
    assert [name for name, _ in ask("What is the weather in Paris?", dialect.named("get_time")).calls] == ["get_time"]
    barred = ask("What is the weather in Paris?", dialect.NONE)
    assert barred.calls == []
    assert "<tool_call>" not in barred.text


def test_thinking_can_be_turned_off_or_cut_short(demo, dialect):
    assert dialect(demo).user(SUM).ask(False).tokens[2] > 10
    assert dialect(demo).user(SUM).ask(False, **dialect.NO_THINKING).reasoning == ""
    budget = (
        {"thinking": {"type": "enabled", "budget_tokens": 4}}
        if "thinking" in dialect.NO_THINKING
        else {"thinking_budget": 4}
    )
    short = dialect(demo).user(SUM).ask(False, extra_body=budget)
    assert short.tokens[2] == 4 + 2  # a newline and the closing mark
    assert short.text


def test_tokens_are_counted_as_they_are_read(demo):
    messages = TALKS["messages"](demo, WEATHER).user("What do you see?", disc("red", 8))
    fields = {key: value for key, value in messages.fields.items() if key != "max_tokens"}
    counted = messages.client.messages.count_tokens(**fields, messages=messages.history).input_tokens
    responses = TALKS["responses"](demo, WEATHER).user("What do you see?", disc("red", 8))
    assert (
        responses.client.responses.input_tokens.count(**responses.fields, input=responses.history).input_tokens
        == counted
    )
    assert messages.ask(False).tokens[0] == counted


def test_an_assistants_last_message_is_continued(demo):
    history = [
        {"role": "user", "content": "Repeat after me: purple cows"},
        {"role": "assistant", "content": "You said"},
    ]
    blocks = demo.post("/v1/messages", messages=history, max_tokens=50)["content"]
    assert blocks == [{"type": "text", "text": ': "purple cows"'}]
    chat = demo.post("/v1/chat/completions", messages=history, continue_final_message=True, add_generation_prompt=False)
    assert chat["choices"][0]["message"]["content"] == blocks[0]["text"]


def test_an_error_becomes_the_clients_exception(demo, dialect, stream):
    with pytest.raises(dialect.errors.BadRequestError, match="'top_p' must be a number"):
        dialect(demo).user(SUM).ask(stream, extra_body={"top_p": "high"})
