"""One conversation in each dialect, held through its stock client as that client's manual would have it.

The clients check every reply and event against their own types, and do the joining of streams.
"""

import base64
import json
from dataclasses import dataclass, field
from typing import ClassVar

import anthropic
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from reference.media_parts import data_url, image

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "Get the weather", "parameters": CITY}


@dataclass
class Answer:
    reasoning: str
    text: str
    calls: list  # of (name, arguments)
    end: str  # in the dialect's word
    tokens: tuple  # of the prompt, the reply and its reasoning
    token_sha: str
    cached: int = field(compare=False)
    call_ids: list = field(compare=False)


def openai_client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="key", max_retries=0, _strict_response_validation=True)


def anthropic_client(server):
    return anthropic.Anthropic(base_url=server.url, api_key="key", max_retries=0, _strict_response_validation=True)


class Chat:
    PATH, LIMIT, STOP = "/v1/chat/completions", "max_completion_tokens", "stop"
    DONE, CALLED, CUT, STOPPED = "stop", "tool_calls", "length", "stop"
    REQUIRED, NONE, ONLY_ONE = {"tool_choice": "required"}, {"tool_choice": "none"}, {"parallel_tool_calls": False}
    NO_THINKING: ClassVar = {"reasoning_effort": "none"}
    connect = staticmethod(openai_client)
    errors = openai

    def __init__(self, server, *tools):
        self.client = self.connect(server)
        self.history = []
        self.fields = {"model": "any"} | ({"tools": [self.tool(tool) for tool in tools]} if tools else {})

    def tool(self, function):
        return {"type": "function", "function": function}

    @staticmethod
    def named(name):
        return {"tool_choice": {"type": "function", "function": {"name": name}}}

    def parts(self, text, picture):
        return [{"type": "text", "text": text}, *([image(picture)] if picture else [])]

    def user(self, text, picture=None):
        self.history.append({"role": "user", "content": self.parts(text, picture)})
        return self

    def result(self, call_id, text, picture=None):
        self.history.append({"role": "tool", "tool_call_id": call_id, "content": self.parts(text, picture)})
        return self

    def ask(self, stream, **options):
        fields = self.fields | options | {"messages": self.history}
        if stream:
            state = ChatCompletionStreamState()
            fields |= {"stream": True, "stream_options": {"include_usage": True}}
            chunks = list(self.client.chat.completions.create(**fields))
            for chunk in chunks:
                state.handle_chunk(chunk)
            reply, receipt = state.current_completion_snapshot, chunks[-2].tensorfold
        else:
            reply = self.client.chat.completions.create(**fields)
            receipt = reply.tensorfold
        (choice,), usage = reply.choices, reply.usage
        message, calls = choice.message, choice.message.tool_calls or []
        assert (message.content is None) == bool(calls and not message.content)
        self.history.append(message)
        return Answer(
            getattr(message, "reasoning_content", ""),
            message.content or "",
            [(call.function.name, json.loads(call.function.arguments)) for call in calls],
            choice.finish_reason,
            (usage.prompt_tokens, usage.completion_tokens, usage.completion_tokens_details.reasoning_tokens),
            receipt["token_sha"],
            usage.prompt_tokens_details.cached_tokens,
            [call.id for call in calls],
        )

    def parse(self, stream, model):
        fields = self.fields | {"messages": self.history, "response_format": model, "max_tokens": 400}
        if not stream:
            return self.client.chat.completions.parse(**fields).choices[0].message.parsed
        with self.client.chat.completions.stream(**fields) as events:
            return events.get_final_completion().choices[0].message.parsed


class Responses(Chat):
    PATH, LIMIT = "/v1/responses", "max_output_tokens"
    DONE, CALLED, CUT, STOPPED = "completed", "completed", "max_output_tokens", "completed"
    NO_THINKING: ClassVar = {"reasoning": {"effort": "none"}}

    def tool(self, function):
        return {"type": "function", **function, "strict": False}

    @staticmethod
    def named(name):
        return {"tool_choice": {"type": "function", "name": name}}

    def parts(self, text, picture):
        shown = [{"type": "input_image", "image_url": data_url(picture), "detail": "auto"}] if picture else []
        return [{"type": "input_text", "text": text}, *shown]

    def result(self, call_id, text, picture=None):
        self.history.append({"type": "function_call_output", "call_id": call_id, "output": self.parts(text, picture)})
        return self

    def ask(self, stream, **options):
        fields = self.fields | options | {"input": self.history}
        if stream:
            with self.client.responses.stream(**fields) as events:
                reply = self.join(list(events))
        else:
            reply = self.client.responses.create(**fields)
        self.history += reply.output
        usage, calls = reply.usage, [item for item in reply.output if item.type == "function_call"]
        return Answer(
            "".join(item.content[0].text for item in reply.output if item.type == "reasoning"),
            reply.output_text,
            [(call.name, json.loads(call.arguments)) for call in calls],
            reply.incomplete_details.reason if reply.status == "incomplete" else reply.status,
            (usage.input_tokens, usage.output_tokens, usage.output_tokens_details.reasoning_tokens),
            reply.tensorfold["token_sha"],
            usage.input_tokens_details.cached_tokens,
            [call.call_id for call in calls],
        )

    @staticmethod
    def join(events):
        """The last event repeats the whole response, so the deltas are checked against it here."""
        reply = events[-1].response
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert [event.item.id for event in events if event.type == "response.output_item.done"] == [
            item.id for item in reply.output
        ]
        for item in reply.output:
            deltas = [event.delta for event in events if event.type.endswith(".delta") and event.item_id == item.id]
            assert "".join(deltas) == (item.arguments if item.type == "function_call" else item.content[0].text)
        return reply

    def parse(self, stream, model):
        fields = self.fields | {"input": self.history, "text_format": model, "max_output_tokens": 400}
        if not stream:
            return self.client.responses.parse(**fields).output_parsed
        with self.client.responses.stream(**fields) as events:
            return events.get_final_response().output_parsed


class Messages(Chat):
    PATH, LIMIT, STOP = "/v1/messages", "max_tokens", "stop_sequences"
    DONE, CALLED, CUT, STOPPED = "end_turn", "tool_use", "max_tokens", "stop_sequence"
    REQUIRED, NONE = {"tool_choice": {"type": "any"}}, {"tool_choice": {"type": "none"}}
    ONLY_ONE: ClassVar = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
    NO_THINKING: ClassVar = {"thinking": {"type": "disabled"}}
    connect = staticmethod(anthropic_client)
    errors = anthropic

    def __init__(self, server, *tools):
        super().__init__(server, *tools)
        self.fields |= {"max_tokens": 2000, "thinking": {"type": "adaptive"}}

    def tool(self, function):
        return {"input_schema" if key == "parameters" else key: value for key, value in function.items()}

    @staticmethod
    def named(name):
        return {"tool_choice": {"type": "tool", "name": name}}

    def parts(self, text, picture):
        source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(picture or b"").decode()}
        return [{"type": "text", "text": text}, *([{"type": "image", "source": source}] if picture else [])]

    def result(self, call_id, text, picture=None):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": self.parts(text, picture)}
        self.history.append({"role": "user", "content": [block]})
        return self

    def ask(self, stream, **options):
        fields = self.fields | options | {"messages": self.history}
        if stream:
            with self.client.messages.stream(**fields) as events:
                (receipt,) = (event.tensorfold for event in events if event.type == "message_delta")
                reply = events.get_final_message()
        else:
            reply = self.client.messages.create(**fields)
            receipt = reply.tensorfold
        self.history.append({"role": "assistant", "content": reply.content})
        usage, calls = reply.usage, [block for block in reply.content if block.type == "tool_use"]
        cached = usage.cache_read_input_tokens
        return Answer(
            "".join(block.thinking for block in reply.content if block.type == "thinking"),
            "".join(block.text for block in reply.content if block.type == "text"),
            [(call.name, call.input) for call in calls],
            reply.stop_reason,
            (usage.input_tokens + cached, usage.output_tokens, usage.output_tokens_details.thinking_tokens),
            receipt["token_sha"],
            cached,
            [call.id for call in calls],
        )

    def parse(self, stream, model):
        fields = self.fields | {"messages": self.history, "output_format": model}
        if not stream:
            return self.client.messages.parse(**fields).parsed_output
        with self.client.messages.stream(**fields) as events:
            return events.get_final_message().parsed_output


TALKS = {"chat": Chat, "responses": Responses, "messages": Messages}
