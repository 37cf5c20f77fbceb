"""Whatever the masks allow is valid to jsonschema and Pydantic, and what a model would write is allowed."""

import json
import random
import re

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from reference import schemas

SAFE = 9007199254740991
ZOD_EMAIL = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"


def sample(grammar, schema, count=30, **options):
    reply = grammar.ask(schema, samples=count, check_masks=True, **options)
    assert len(reply["texts"]) >= count / 2, reply.get("refusal")
    return reply["texts"]


@pytest.mark.parametrize("model", schemas.MODELS)
def test_random_replies_parse_as_their_pydantic_model(grammar, model):
    schema = model.model_json_schema()
    validator = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    for text in sample(grammar, schema):
        validator.validate(json.loads(text))
        model.model_validate_json(text)


def test_masks_are_right_on_a_real_vocabulary(tekken_grammar):
    schema = {"prefixItems": [{"maxLength": 9}, {"pattern": "^[^a-m]{1,3}$"}, {"enum": ["red", 7]}], "minItems": 3}
    for text in sample(tekken_grammar, schema | {"items": False}, count=1):
        Draft202012Validator(schema).validate(json.loads(text))


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "object"}, ["{}", '{"a": [1, {"b": null}], "": -0.5e-3}'], ["[]", '{"a":1,}', '{"a"}', "{} ", " {}"]),
        (
            {},
            ["12", "null", "[\n  1,\n\t2\n]", "[" * 64 + "]" * 64],
            ["01", "1.", "-", "nul", "[1 2]", "[1 ,2]", '{"a" :1}', "[  1]", "[" * 65 + "]" * 65],
        ),
        ({"type": "string"}, [r'"\ud83d\ude00\u00e9\/\b"', '"😀"'], [r'"\ud83d"', r'"\ude00"', r'"\x"', '"\n"']),
        (
            {"type": "string"},
            [b'"\xf4\x8f\xbf\xbf"'],
            [b'"\xc0\x80"', b'"\xe0\x80\x80"', b'"\xed\xa0\x80"', b'"\xf4\x90\x80\x80"'],
        ),
        ({"minLength": 2, "maxLength": 3}, ['"éé"', r'"\n😀\ud83d\ude00"'], ['"😀"', '"abcd"']),
        ({"pattern": "^[ab]{1,90}c?$", "maxLength": 200}, [json.dumps("a" * 90 + "c")], [json.dumps("a" * 91)]),
        ({"maxLength": 80}, [json.dumps("a" * 80)], [json.dumps("a" * 81)]),
        ({"type": "integer", "minimum": -SAFE, "maximum": SAFE}, [str(SAFE), "0"], [str(SAFE + 1), "1.5", "-0"]),
        ({"exclusiveMinimum": 0.1, "maximum": 1e3}, ["0.11", "1000.0"], ["0.1", "0.100000000000000001", "1000.01"]),
        ({"minimum": 1, "exclusiveMinimum": True, "nullable": True, "type": "number"}, ["2", "null"], ["1"]),
        ({"multipleOf": 0.01}, ["19.99", "-3"], ["0.001"]),
        ({"enum": [[1, {"a": None}], "x", 1.5, 3], "maximum": 2}, ['[1, {"a": null}]', '"x"', "1.5"], ["[1]", "3"]),
        ({"items": [{"type": "null"}], "additionalItems": {"const": 1}}, ["[null,1,1]", "[]"], ["[1]", "[null,2]"]),
        ({"anyOf": [{"not": {}}, {"type": "null"}]}, ["null"], ["1"]),
        ({"format": "email", "pattern": ZOD_EMAIL}, ['"a.b+c@x-y.co.uk"'], ['"a..b@x.org"', '".a@x.org"']),
        ({"pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}, ['"-.5"', '"007"'], ['"-."', '""']),
        ({"format": "time", "pattern": r"^\d\d:\d\d(?::\d\d)?$"}, ['"09:30"'], ['"09:30:00Z"']),
        ({"format": "email", "pattern": "^a"}, ['"a@b.org"'], ['"a"', '"b@b.org"']),
        ({"format": "ends_with", "allOf": [{"pattern": "^a.*"}, {"pattern": r".*\.$"}]}, ['"a z."'], ['"a"']),
        ({"pattern": r"^P(?!.*W)(?=\d|T\d)(\d+D)?(T(?=\d)(\d+H)?(\d+S)?)?$"}, ['"P1DT2S"'], ['"P"', '"P1DT"']),
        ({"format": "hostname"}, ['"a-b.example.org"'], ['"a..b"', '"-a"']),
        ({"format": "date"}, ['"2024-02-29"', '"2000-02-29"'], ['"2023-02-29"', '"1900-02-29"', '"2024-04-31"']),
        ({"format": "uri"}, ['"https://example.com:8080/a/b%20c?x=1&y=/#top"'], ['"example"', '"http://a b"']),
        ({"pattern": r"^\p{Lu}\P{N}*$"}, ['"École"'], ['"école"', '"A1"']),
        ({"items": {"type": "integer"}, "uniqueItems": True}, ["[1,10,0]"], ["[1,10,1]", "[0,0]"]),
        ({"items": {"type": "string"}, "uniqueItems": True}, ['["a","ab"]'], [r'["a","\u0061"]']),
        (
            {
                "properties": {"a/b": {"type": "null"}, "c": {"$ref": "#/properties/a~1b"}},
                "additionalProperties": {"const": 1},
                "required": None,
            },
            ['{"c":null,"d":1,"cc":1}'],
            ['{"c":1}', '{"d":1,"c":1}', '{"c":null,"a/b":null}'],
        ),
        (
            {
                "allOf": [
                    {"properties": {"a": {"minimum": 1}}},
                    {"properties": {"a": {"maximum": 2}, "b": {}}, "required": ["b"]},
                ]
            },
            ['{"a":2,"b":0}'],
            ['{"a":3,"b":0}', '{"a":2}'],
        ),
        (
            {"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
            ['{"a":1}', '{"b":1}'],
            ['{"a":1,"b":1}', "{}"],
        ),
    ],
)
def test_examples(grammar, schema, good, bad):
    reply = grammar.ask(schema, replies=good + bad)
    assert dict(zip(good + bad, reply["allowed"], strict=True)) == dict.fromkeys(good, True) | dict.fromkeys(bad, False)
    sample(grammar, schema, count=4)


def random_pattern(dice, depth=3):
    if depth == 0:
        return dice.choice(["a", "b", "[ab]", "[^a]", ".", r"\d", "é"])
    left, right = random_pattern(dice, depth - 1), random_pattern(dice, dice.randrange(depth))
    times = dice.choice(["*", "+", "?", "{2}", "{1,3}", "{2,}?"])
    return dice.choice([left + right, left + right, f"({left}|{right})", f"(?:{left}){times}"])


def test_patterns_match_what_pythons_do(grammar):
    dice = random.Random(1)
    matched = 0
    for _ in range(150):
        ahead = dice.choice(["", "", f"(?={random_pattern(dice, 1)})", f"(?!{random_pattern(dice, 1)}$)"])
        pattern = dice.choice(["", "^", "(^|b)"]) + ahead + random_pattern(dice) + dice.choice(["", "$", "(a|$)"])
        texts = ["".join(dice.choices("aab1é", k=dice.randrange(7))) for _ in range(30)]
        wanted = [re.search(pattern, text) is not None for text in texts]
        reply = grammar.ask({"pattern": pattern}, replies=[json.dumps(text) for text in texts])
        assert reply.get("allowed", [False] * len(texts)) == wanted, (pattern, reply)
        matched += sum(wanted)
    assert 500 < matched < 4000


def random_schema(dice, depth):
    def inner():
        return random_schema(dice, depth - 1) if depth > 0 else dice.choice([True, False, {"type": "null"}])

    def some(**makers):
        return {keyword: make() for keyword, make in makers.items() if dice.random() < 0.4}

    def count():
        return dice.randrange(4)

    def bound():
        return dice.choice([-12, -1, -0.5, 0, 0.25, 3, 10, 99.5])

    def names():
        return dice.sample(["a", "ab", "b", "x1"], count())

    def branches():
        return [inner() for _ in range(dice.randint(1, 3))]

    kinds = {
        "number": lambda: some(minimum=bound, exclusiveMaximum=bound, multipleOf=lambda: dice.choice([0.5, 3])),
        "integer": lambda: some(exclusiveMinimum=bound, maximum=bound, multipleOf=lambda: dice.choice([1.5, 4])),
        "string": lambda: some(minLength=count, maxLength=count, pattern=lambda: f"^[ab]{{1,{count() + 1}}}"),
        "array": lambda: some(
            items=inner, prefixItems=branches, minItems=count, maxItems=count, uniqueItems=lambda: dice.random() < 0.3
        ),
        "object": lambda: some(
            properties=lambda: {name: inner() for name in names()},
            required=names,
            additionalProperties=inner,
            patternProperties=lambda: {dice.choice(["^a", r"[0-9]"]): inner()},
            propertyNames=lambda: dice.choice([{"maxLength": 2}, {"enum": names()}]),
            minProperties=lambda: 1,
            maxProperties=count,
        ),
    }
    kind = dice.choice([*kinds, "object", "array", "enum", "union", "union", "root"])
    if kind == "enum":
        return {"enum": dice.sample(["a", "ab", 1, 10, 0.5, None, True, [1], {"a": "b"}], 3)}
    if kind == "union":
        return {dice.choice(["anyOf", "oneOf", "allOf"]): branches()} | dice.choice([{}, kinds["object"]()])
    if kind == "root":
        return {"type": "array", "items": {"$ref": "#"}}
    return kinds[kind]() | dice.choice([{"type": kind}, {"type": [kind, "null"]}, {}])


def test_random_schemas_give_valid_replies_and_no_dead_end(grammar):
    dice = random.Random(2)
    checked = 0
    for seed in range(400):
        schema = random_schema(dice, 2)
        for text in grammar.ask(schema, samples=5, seed=seed, most_tokens=150, check_masks=True)["texts"]:
            assert Draft202012Validator(schema).is_valid(json.loads(text)), (schema, text)
            checked += 1
    assert checked > 1000


def test_zod_3s_references_and_tuples(grammar):
    node = {"type": "object", "required": ["at"], "additionalProperties": False}
    node["properties"] = {
        "at": {"type": "array", "minItems": 2, "maxItems": 2, "items": [{"type": "number"}, {"type": "boolean"}]},
        "twin": {"$ref": "#/definitions/a%20node/properties/at"},
        "next": {"anyOf": [{"$ref": "#/definitions/a%20node"}, {"type": "null"}]},
    }
    schema = {"$ref": "#/definitions/a%20node", "definitions": {"a node": node}}
    for text in sample(grammar, schema):
        Draft7Validator(schema).validate(json.loads(text))


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"properties": {"a": {"if": {}}}}, '"if" at #/properties/a is not supported'),
        ({"not": {"type": "null"}}, '"not" at #'),
        ({"items": {"contains": {}}}, '"contains" at #/items'),
        ({"dependentRequired": {}}, "dependentRequired"),
        ({"unevaluatedProperties": False}, "unevaluatedProperties"),
        ({"items": {"type": "object"}, "uniqueItems": True}, "uniqueItems"),
        ({"minProperties": 2}, "minProperties"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "oneOf"),
        ({"format": "json-pointer"}, "json-pointer"),
        ({"pattern": r"(a)\1"}, "back reference"),
        ({"pattern": "(?<=a)b"}, "lookbehind"),
        ({"pattern": "(a"}, '"pattern" at #'),
        ({"$ref": "other.json"}, "$ref"),
        ({"$ref": "#/$defs/a"}, "does not exist"),
        ({"anyOf": [{"$ref": "#"}]}, "circle"),
        ({"type": "text"}, '"type" at #'),
        ({"minLength": -1}, "minLength"),
        ({"multipleOf": 0}, "multipleOf"),
        ({"properties": {"a": 3}}, '"a" at #/properties must be a schema'),
        ({"type": "integer", "minimum": 0.2, "maximum": 0.8}, "no value"),
        ({"properties": {"a": {"$ref": "#"}}, "required": ["a"]}, "no value"),
        ("object", "must be a schema"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name(grammar, schema, words):
    assert words in grammar.ask(schema)["refusal"]


def doubling(keyword, depth):
    levels = {str(i): {keyword: [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(depth)}
    return {"$defs": levels | {str(depth): {"anyOf": [{"type": "null"}, {"type": "string"}]}}, "$ref": "#/$defs/0"}


@pytest.mark.parametrize(
    "schema",
    [
        doubling("anyOf", 30),
        doubling("allOf", 30),
        {"pattern": "a.{40}$"},
        {"pattern": "^((a{1000}){1000}){1000}$"},
        {"pattern": "(" * 500 + ")" * 500},
        {"pattern": "a", "minLength": 10**9},
        {"enum": list(range(100_000))},
        {"properties": {str(i): {} for i in range(100_000)}},
        {"oneOf": [{"properties": {"a": {"const": i}}} for i in range(5000)]},
        {"required": ["a"] * 100_000, "oneOf": [{"properties": {"a": {"const": i}}} for i in range(300)]},
        {"oneOf": [{"const": i} for i in range(300)]} | {f"x-{i}": 0 for i in range(50_000)} | {"type": "integer"},
    ],
    ids=range(11),
)
def test_a_schema_that_would_explode_is_refused(grammar, schema):
    assert "refusal" in grammar.ask(schema)


def test_large_schemas_of_the_usual_kinds_are_within_the_budget(grammar):
    def record(count, prefix):
        return {"properties": {f"{prefix}_field_{i}": {"type": ["string", "null"], "title": "A"} for i in range(count)}}

    tagged = [{"type": "object", "properties": {"a": {"type": "string"}, "kind": {"const": i}}} for i in range(100)]
    for schema in [
        {"properties": {f"part_{i}": record(50, i) for i in range(100)}},
        {"oneOf": tagged, "discriminator": {"propertyName": "kind"}},
        record(200, "open") | {"additionalProperties": True},
        {"pattern": "^.{1,10000}$"},
    ]:
        assert grammar.ask(schema).get("refusal") is None


def test_unions_that_stay_open_do_not_multiply(grammar):
    schema = {"anyOf": [{"prefixItems": [{"$ref": "#"}, {"const": i}], "items": False} for i in range(100)]}
    text = "[" * 60 + "[]" + "".join(f",{i}]" for i in range(60))
    assert grammar.ask(schema, replies=[text])["allowed"] == [True]


def with_distinct_keys(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (
            {"type": "object"},
            ['{"a":1,"ab":2,"":3}', '{"a":{"a":1},"b":{"a":2}}'],
            ['{"a":1,"a":2}', '{"a":1,"b":{},"\\u0061":2}', '{"":1,"":2}', '{"b":[{"é":1,"é":1}]}'],
        ),
        (
            {"anyOf": [{"properties": {"a": {"const": 1}}}, {"additionalProperties": {"type": "integer"}}]},
            ['{"a":1}', '{"a":1,"b":2}'],
            ['{"a":1,"a":2}'],
        ),
        ({"propertyNames": {"maxLength": 2}}, ['{"ab":1,"a":2,"aa":3}'], ['{"ab":1,"ab":2}']),
        ({"patternProperties": {"^[ab]$": {}}}, ['{"b":1,"a":2}'], ['{"a":1,"a":2}']),
    ],
)
def test_no_key_comes_twice(grammar, schema, good, bad):
    assert grammar.ask(schema, replies=good + bad)["allowed"] == [True] * len(good) + [False] * len(bad)


@pytest.mark.parametrize(
    "names", [{"pattern": "^(a|ab|abc|red|é|😀)$"}, {"pattern": "^[aé]{0,2}$"}, {"pattern": "^a*b$"}, {"maxLength": 0}]
)
def test_keys_that_run_out_lead_to_no_dead_end(grammar, names):
    schema = {"propertyNames": names, "additionalProperties": {"const": 0}, "minProperties": 1}
    documents = [json.loads(text, object_pairs_hook=with_distinct_keys) for text in sample(grammar, schema, 200)]
    for document in documents:
        Draft202012Validator(schema).validate(document)
    assert max(map(len, documents)) >= (1 if "maxLength" in names else 3)


def records(count, tagged):
    """Each has a pattern of its own under the same key."""
    branches = []
    for i in range(count):
        fields = [("kind", {"const": i}), ("id", {"pattern": f"^x{i}$"})]
        branches.append({"properties": dict(fields if tagged else fields[::-1]), "required": ["kind", "id"]})
    return {"anyOf": branches}


def test_a_wide_union_keeps_every_branch(grammar):
    replies = [f'{{"id":"x{i}","kind":{i}}}' for i in range(100)]
    assert grammar.ask(records(100, tagged=False), replies=replies)["allowed"] == [True] * 100
    lists = {"anyOf": [{"items": {"enum": [f"{letter}{i}" for i in range(3000)]}} for letter in "abcd"]}
    assert grammar.ask(lists, replies=[f'["{letter}2999"]' for letter in "abcd"])["allowed"] == [True] * 4


def test_a_union_too_wide_to_follow_is_refused_unless_it_is_tagged(grammar):
    wide = records(200, tagged=False)
    nested = {"anyOf": [{"items": {"additionalProperties": branch}} for branch in wide["anyOf"]]}
    for schema in (wide, nested):
        assert "before they can be told apart" in grammar.ask(schema)["refusal"]
    replies = [f'{{"kind":{i},"id":"x{i}"}}' for i in range(200)]
    assert grammar.ask(records(200, tagged=True), replies=replies)["allowed"] == [True] * 200
