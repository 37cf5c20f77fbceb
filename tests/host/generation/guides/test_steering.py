"""Steered replies through tf-host: they keep to what was asked, and to the three promises."""

import functools
import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from jsonschema import Draft202012Validator

from reference import schemas, swapping
from reference.server import Server

CHAT = "/v1/chat/completions"
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
# Every value is bounded, so that even a model that knows no JSON comes to an end.
FORM = {
    "type": "object",
    "properties": {
        "said": {"type": "string", "minLength": 30, "maxLength": 40},
        "sum": {"type": "integer", "minimum": 100, "maximum": 199},
        "pets": {"type": "array", "items": schemas.Dog.model_json_schema(), "minItems": 1, "maxItems": 2},
    },
    "required": ["said", "sum", "pets"],
}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("look", "look_up")]
BARE_VALUES = {
    "properties": {
        "either": {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "integer", "minimum": 50, "maximum": 60}]},
        "maybe": {"type": ["boolean", "null"]},
        "colour": {"enum": [colour.value for colour in schemas.Colour]},
        "day": {"type": "string", "pattern": r"^\d{4}\n\d\d$"},
    },
    "required": ["either", "colour"],
}


def strict(parameters):
    function = {"name": "fill", "parameters": parameters, "strict": True}
    return {
        "tools": [{"type": "function", "function": function}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
    }


def formatted(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}}


STEERED = [
    formatted(FORM) | {"temperature": 0, "logprobs": True, "top_logprobs": 2},
    formatted(FORM) | {"temperature": 1.5, "top_k": 20, "thinking_budget": 5, "repetition_penalty": 1.3},
    {"temperature": 1.2, "presence_penalty": 1.5, "frequency_penalty": 0.5, "logit_bias": {"300": 6}, "max_tokens": 60},
    {"temperature": 1, "tools": TOOLS, "tool_choice": "required", "thinking_budget": 9, "max_tokens": 60},
    strict(BARE_VALUES) | {"temperature": 1, "thinking_budget": 2, "max_tokens": 100},
]


@pytest.fixture(scope="module")
def builds(build_dir, tmp_path_factory):
    made = swapping.Builds(build_dir / "plugins/nemotron_bolt.so", tmp_path_factory.mktemp("builds"))
    made.publish()
    return made


@pytest.fixture(scope="module")
def demo(build_dir, target, builds):
    flags = ["--plugin", builds.path.parent, "--target", target, "--context", 1024, "--draft-depth", 4]
    with Server(build_dir, *flags) as running:
        yield running


def body(text="Repeat after me: purple elephants dance", **fields):
    return {"messages": [{"role": "user", "content": text}], "seed": 5, "return_token_ids": True} | fields


def ask(server, **fields):
    return server.post(CHAT, **body(**fields))


def written(server, **fields):
    (choice,) = ask(server, **fields)["choices"]
    return choice["token_ids"], choice["logprobs"], choice["finish_reason"]


def spelled(server, reply):
    return server.post("/detokenize", tokens=reply["choices"][0]["token_ids"])["prompt"]


@pytest.mark.parametrize("thinking", [{}, NO_THINKING])
def test_the_answer_keeps_to_the_schema_and_the_reasoning_is_free(demo, thinking):
    fields = {"text": "What is 57 + 96?", "temperature": 0} | thinking
    (plain,) = ask(demo, **fields)["choices"]
    (choice,) = ask(demo, **fields, **formatted(FORM))["choices"]
    assert choice["finish_reason"] == "stop"
    Draft202012Validator(FORM).validate(json.loads(choice["message"]["content"]))
    assert choice["message"].get("reasoning_content") == plain["message"].get("reasoning_content")


def test_random_weights_keep_to_a_schema_too(server):
    for seed in range(6):
        (choice,) = ask(server, seed=seed, temperature=1, thinking_budget=seed, **formatted(FORM))["choices"]
        assert choice["finish_reason"] == "stop"
        Draft202012Validator(FORM).validate(json.loads(choice["message"]["content"]))


@pytest.mark.parametrize("schema", [FORM, BARE_VALUES])
def test_random_weights_keep_to_a_strict_tools_schema(server, schema):
    for seed in range(4):
        (choice,) = ask(server, seed=seed, temperature=1, thinking_budget=seed, **strict(schema))["choices"]
        (call,) = choice["message"]["tool_calls"]
        Draft202012Validator(schema).validate(json.loads(call["function"]["arguments"]))


def test_json_mode_gives_an_object(demo):
    brace = demo.post("/tokenize", prompt="}", add_special_tokens=False)["tokens"][0]
    reply = ask(demo, response_format={"type": "json_object"}, logit_bias={brace: 100}, **NO_THINKING)
    assert json.loads(reply["choices"][0]["message"]["content"]) == {}


def test_drafted_resumed_and_concurrent_replies_equal_plain_fresh_solo_ones(demo):
    text = "Repeat after me: a text that no other test has sent, and that is long enough to be worth keeping"
    plain = [written(demo, text=text, draft=False, **fields) for fields in STEERED]
    assert ask(demo, text=text, **STEERED[0])["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    accepted = demo.health()["counters"]["accepted"]
    with ThreadPoolExecutor(len(STEERED)) as pool:
        assert list(pool.map(lambda fields: written(demo, text=text, **fields), STEERED)) == plain
    assert demo.health()["counters"]["accepted"] > accepted


@pytest.mark.parametrize("way", swapping.EDITS_FOR_WAY)
def test_a_swap_changes_no_steered_reply(demo, builds, way):
    def scored():
        return demo.post("/v1/completions", prompt=[*range(40, 240)], echo=True, logprobs=1, max_tokens=3, seed=1)[
            "choices"
        ]

    requests = [scored, *(functools.partial(written, demo, **fields) for fields in STEERED)]
    with swapping.traffic(requests, [request() for request in requests]):
        lanes = 0
        for edits in [swapping.EDITS_FOR_WAY[way], []] * 2:
            builds.publish(*edits)
            lanes += swapping.swap(demo)["lanes"]
    assert lanes > 0


@pytest.mark.parametrize("budget", [0, 3])
def test_the_budget_closes_the_reasoning(demo, budget):
    fields = {"text": "What is 57 + 96?", "temperature": 0, "max_tokens": 60}
    free, cut = (ask(demo, **fields | more) for more in ({}, {"thinking_budget": budget}))
    assert free["usage"]["completion_tokens_details"]["reasoning_tokens"] > budget + 2
    assert cut["usage"]["completion_tokens_details"]["reasoning_tokens"] == budget + 2
    assert cut["choices"][0]["token_ids"][:budget] == free["choices"][0]["token_ids"][:budget]
    assert ask(demo, thinking_budget=500, **fields)["choices"] == free["choices"]


def test_a_call_is_forced_barred_or_an_alternative_to_the_schema(demo):
    fields = {"tools": TOOLS, "max_tokens": 20, "temperature": 0} | NO_THINKING
    named = {"type": "function", "function": {"name": "look"}}
    assert spelled(demo, ask(demo, tool_choice=named, **fields)).startswith("<tool_call>\n<function=look>\n")
    (opener,) = demo.post("/tokenize", prompt="<tool_call>", add_special_tokens=False)["tokens"]
    eager = fields | {"logit_bias": {opener: 100}}
    assert opener not in written(demo, tool_choice="none", **eager)[0]
    assert written(demo, **eager, **formatted(FORM))[0][0] == opener


def test_logprobs_are_the_models_own_whatever_steers_it(server):
    fields = {"prompt": [50, 60, 70], "max_tokens": 1, "logprobs": 5, "return_token_ids": True}
    (plain,) = server.post("/v1/completions", temperature=0, **fields)["choices"]
    (biased,) = server.post("/v1/completions", temperature=0.5, logit_bias={"77": 100}, **fields)["choices"]
    assert biased["token_ids"] == [77] != plain["token_ids"]
    assert plain["logprobs"]["top_logprobs"][0].items() <= biased["logprobs"]["top_logprobs"][0].items()
    assert biased["logprobs"]["token_logprobs"][0] < plain["logprobs"]["token_logprobs"][0] < 0
    assert sum(map(math.exp, plain["logprobs"]["top_logprobs"][0].values())) < 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"presence_penalty": 2.5}, "presence_penalty"),
        ({"frequency_penalty": -3}, "frequency_penalty"),
        ({"repetition_penalty": 0}, "repetition_penalty"),
        ({"logit_bias": {"5": 101}}, "logit_bias"),
        ({"logit_bias": {"9999999": 1}}, "logit_bias"),
        ({"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        (formatted({"properties": {"a": {"contains": {}}}}), '"contains" at #/properties/a'),
        (strict({"properties": {"a": {"contains": {}}}}), 'strict tool "fill" is refused: "contains"'),
        (strict({"type": "string"}), "allows no object"),
    ],
)
def test_what_is_out_of_range_is_refused_by_name(server, fields, words):
    status, reply = server.request("POST", CHAT, body(**fields))
    assert status == 400
    assert words in reply["error"]["message"]
