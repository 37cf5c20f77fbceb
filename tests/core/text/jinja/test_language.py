"""The engine gives what jinja2 gives, and fails where it fails."""

import itertools
import math
import random
import struct

import pytest

from core.text.chat.oracle import FAILS, assert_same_outcome, expected_outcome
from core.text.jinja.snippets import INVALID, VALID, VARIABLES

pytestmark = pytest.mark.filterwarnings("ignore:invalid escape sequence")


@pytest.mark.parametrize("source", VALID)
def test_renders_as_jinja2(ours, source):
    assert assert_same_outcome(ours, source, kwargs=VARIABLES) is not FAILS


@pytest.mark.parametrize("source", INVALID)
def test_fails_as_jinja2(ours, source):
    assert assert_same_outcome(ours, source, kwargs=VARIABLES) is FAILS


def test_any_mix_of_white_space_and_tags(ours):
    rng = random.Random(1)
    text = ["", "", " ", "\t ", "\n", "\n  ", " \r\n", "\n\n", "a", "a "]
    signs = ["", "", "-", "+"]
    tags = ["{%@ set x = 1 @%}", "{#@ c @#}", "{{@ 1 }}", "{{@ 1 -}}", "{%@ raw %} \n {%@ endraw @%}"]
    for _ in range(300):
        source = "".join(rng.choice(text) + rng.choice(text) + rng.choice(tags) for _ in range(4)) + rng.choice(text)
        source = "".join(rng.choice(signs) if c == "@" else c for c in source)
        assert assert_same_outcome(ours, source) is not FAILS


def test_every_operator_on_every_pair_of_types(ours):
    values = ["missing", "nothing", "true", "n", "-2.5", "s", "nums", "(n, 1)", "people[0]"]
    operators = ["+", "-", "*", "/", "//", "~", "==", "<", ">=", "in", "and"]
    for left, operator, right in itertools.product(values, operators, values):
        assert_same_outcome(ours, f"{{{{ {left} {operator} {right} }}}}", kwargs=VARIABLES)


def test_floats_print_as_in_python(ours):
    rng = random.Random(2)
    floats = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(500)]
    floats += [rng.random() * 10 ** rng.randint(-6, 18) for _ in range(500)]
    text = repr([x for x in floats if math.isfinite(x)])
    assert ours.render("{{ " + text + " }}") == text


@pytest.mark.slow
def test_the_oracle_is_set_up_as_transformers_is():
    from transformers.utils.chat_template_utils import _compile_jinja_template

    for source in VALID + INVALID:
        theirs = expected_outcome(source, kwargs=VARIABLES, compiler=_compile_jinja_template)
        assert expected_outcome(source, kwargs=VARIABLES) == theirs, source
