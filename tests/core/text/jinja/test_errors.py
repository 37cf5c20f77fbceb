"""Errors name their cause and line, and no template or input can crash the engine or make it run away."""

import re

import pytest

from core.text.chat.driver import InputError


def repeated(start, step, times=100000, result="ns.x"):
    """A template that applies `step` to ns.x again and again."""
    loop = f"{{% for i in range({times}) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
    return f"{{% set ns = namespace(x={start}) %}}{loop}{{{{ {result} }}}}"


@pytest.mark.parametrize(
    ("source", "construct"),
    [
        ("{% include 'other' %}", "the tag 'include'"),
        ("{% for x in [] recursive %}{% endfor %}", "a recursive loop"),
        ("{{ 'a' | wordwrap }}", "the filter 'wordwrap'"),
        ("{% if true %}{{ [1] | groupby(0) }}{% endif %}", "the filter 'groupby'"),
        ("{{ 1 is prime }}", "the test 'prime'"),
        ("{{ 'a'.swapcase() }}", "the method 'swapcase'"),
        ("{{ lipsum() }}", "the function 'lipsum'"),
        ("{{ '{:,}'.format(1) }}", "the format ','"),
        ("{{ [1] | select }}", "printing a generator"),
        ("{{ 2 ** 200 }}", "an integer of more than 127 bits"),
    ],
)
def test_a_lacking_construct_is_named(ours, source, construct):
    with pytest.raises(InputError, match=re.escape(f"line 3: {construct} is not supported")):
        ours.render("{# one\r\ntwo -#}\n" + source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n{{ 'a\n' ~\n missing.x }}", "line 4: 'missing' is undefined"),
        ("{% macro f() %}\n{{ {}.a.b }}{% endmacro %}\n\n{{ f() }}", "line 2: 'dict object' has no attribute 'a'"),
        ("\n{{ 'a' + none }}", "line 2: '+' cannot be applied to 'str' and 'NoneType'"),
        ("{{ [].append(1) }}", "line 1: 'immutable list object' has no attribute 'append'"),
        ("{% if 1 %}\n{% endfor %}", "line 2: unexpected 'endfor'"),
        ("{% if 1 %}\na", "line 2: expected 'endif', not the end of the template"),
        ("{{ raise_exception('Roles must alternate') }}", "refused the conversation: Roles must alternate"),
    ],
)
def test_message(ours, source, message):
    with pytest.raises(InputError, match=re.escape(message)):
        ours.render(source)


RUNAWAYS = {
    "brackets": ("{{ " + "(" * 50000, "nest too deeply"),
    "signs": ("{{ " + "-" * 50000 + "1 }}", "nest too deeply"),
    "negations": ("{{ " + "not " * 50000 + "1 }}", "nest too deeply"),
    "filters": ("{{ 1" + " | abs" * 50000 + " }}", "nest too deeply"),
    "targets": ("{% set " + "(" * 50000, "nest too deeply"),
    "blocks": ("{% if 1 %}" * 50000, "nest too deeply"),
    "recursion": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nest too deeply"),
    "nested lists": (repeated("[]", "[ns.x]"), "nest too deeply"),
    "nested methods": (repeated("[]", "{'a': ns.x}.get"), "nest too deeply"),
    "nested loops": (repeated("[]", "[ns.x, loop]"), "nest too deeply"),
    "range": ("{{ range(10 ** 12) }}", "a range is longer than 100000"),
    "string": ("{{ 'a' * 10 ** 12 }}", "a string is longer than 64 MiB"),
    "padding": ("{{ '%99999999999s' % 1 }}", "a string is longer than 64 MiB"),
    "output": ("{% for i in range(99) %}{{ 'a' * 2 ** 20 }}{% endfor %}", "a string is longer than 64 MiB"),
    "list": ("{{ [1] * 10 ** 12 }}", "MiB of memory"),
    "many strings": (repeated("[]", "ns.x + [i ~ 'a' * 2 ** 20]"), "MiB of memory"),
    "searching": (repeated("'a' * 2 ** 20", "ns.x if 'b' not in ns.x"), "steps"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_is_stopped(ours, name):
    source, message = RUNAWAYS[name]
    with pytest.raises(InputError, match=message):
        ours.render(source)
    assert ours.render("{{ 1 }}") == "1"


def test_endless_loops_are_stopped(ours):
    with pytest.raises(InputError, match="steps"):
        ours.render("{% set r = range(100000) %}{% for i in r %}{% for j in r if false %}{% endfor %}{% endfor %}")


def test_deep_input_is_refused(ours):
    value = []
    for _ in range(300):
        value = [value]
    with pytest.raises(InputError, match="lists and maps nest too deeply"):
        ours.render("{{ x | tojson }}", kwargs={"x": value})


def test_namespaces_may_form_chains_and_cycles(ours):
    assert ours.render(repeated("none", "namespace(next=ns.x, root=ns)", result="ns.x.next.root == ns")) == "True"


def test_a_macro_that_outlives_its_scope_is_refused(ours):
    define = "{% with %}{% macro f() %}{% endmacro %}{% set ns.f = f %}{% endwith %}"
    with pytest.raises(InputError, match="after the block that defined it"):
        ours.render("{% set ns = namespace() %}" + define + "{{ ns.f() }}")


@pytest.mark.parametrize(
    ("start", "step", "length"),
    [("''", "ns.x ~ 'a' * 99 ~ 'b'", 10**7), ("[]", "ns.x + [{'i': i}]", 10**5)],
)
def test_appending_is_linear(ours, start, step, length):
    """Copying is charged to the step budget, which a copy for each turn would overrun many times."""
    assert ours.render(repeated(start, step, result="ns.x | length")) == str(length)
