"""Whatever a template does to a user's text, it stays marked, and the template's own text does not become so."""

import random

import pytest

KWARGS = {"u": " a,É ", "d": {"k": ["v", 1, None]}, "q": 'x"\n', "n": 5}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'<' + u + '>'", "<« a,É »>"),
        ("u ~ u ~ '.' ~ n", "« a,É  a,É ».«5»"),
        ("(u ~ '.') * 2", "« a,É ».« a,É »."),
        ("('<' ~ u ~ '>')[:3]", "<« a»"),
        ("('<' ~ u ~ '>')[::-2]", ">«Éa»<"),
        ("u[3] ~ '.' ~ u | list | last", "«É».« »"),
        ("('<' ~ u ~ '>').split(',') | join('|')", "<« a»|«É »>"),
        ("u.join(['<', '>'])", "<« a,É »>"),
        ("('<,>' ~ u).rpartition(',') | join('|')", "<,>« a»|«,»|«É »"),
        ("(' <' ~ u) | trim", "<« a,É»"),
        ("u.replace(',', '<t>')", "« a»<t>«É »"),
        ("'<x>' | replace('x', u)", "<« a,É »>"),
        ("('ß' ~ u) | upper ~ ('T' ~ u) | lower", "SS« A,É »t« a,é »"),
        ("u | title ~ '|' ~ u | capitalize", "« A,é »|« a,é »"),
        ("(q ~ 'b') | indent(1)", '«x"\n» b'),
        ("q | e", "«x&#34;\n»"),
        ("q | tojson", '"«x\\"\\n»"'),
        ("u | tojson(ensure_ascii=true)", '"« a,\\u00c9 »"'),
        ("d | tojson", '{"«k»": ["«v»", «1», «null»]}'),
        ("{'t': d}", "{'t': {'«k»': ['«v»', «1», «None»]}}"),
        ("d | first ~ '.' ~ (d | dictsort)[0][0] ~ '.' ~ d.keys() | join", "«k».«k».«k»"),
        ("'<%s|%3d>' % (u, n)", "<« a,É »|  «5»>"),
        ("'<{}|{a!r}>'.format(u, a=u)", "<« a,É »|'« a,É »'>"),
        ("(u ~ '{}').format('t')", "« a,É »t"),
        ("n + 1, -n, n | string | int, n | float | round", "(«6», «-5», «5», «5.0»)"),
        ("strftime_now(u)", "« a,É »"),
        ("missing | default(u)", "« a,É »"),
        ("{' a,É ': '<t>'}[u]", "<t>"),
    ],
)
def test_expression(ours, expression, expected):
    assert ours.render_marked("{{ " + expression + " }}", kwargs=KWARGS) == expected


@pytest.mark.parametrize(
    "source",
    [
        "{% macro f(x) %}<{{ x }}>{% endmacro %}{{ f(u) }}",
        "{% set x %}<{{ u }}{% endset %}{{ x }}>",
        "{% filter trim %} <{{ u }}> {% endfilter %}",
        "{% generation %}<{{ u }}>{% endgeneration %}",
        "{% set ns = namespace(x='<') %}{% for c in u %}{% set ns.x = ns.x ~ c %}{% endfor %}{{ ns.x }}>",
    ],
)
def test_statement(ours, source):
    assert ours.render_marked(source, kwargs=KWARGS) == "<« a,É »>"


def test_any_chain_of_operations(ours):
    """The user writes only in Cyrillic and the template never does, so each character shows whose it is."""
    steps = [
        *("@ ~ u", "'ab ' + @", "@[1:]", "@[::-1]", "@[:-2] * 2", "@ | upper", "@ | title", "@.strip('aж')"),
        *(
            "@.replace('b', u)",
            "@.replace('д', 'c')",
            "@.split('a') | join(u)",
            "@.rsplit('ю', 2) | reverse | join('-')",
        ),
        *("@ | tojson", "{@: [u]} | string", "@ | list | sort | join", "@ | center(30)", "'{}.{}'.format(@, u)"),
    ]
    rng = random.Random(3)
    for _ in range(300):
        expression = "u"
        for step in rng.choices(steps, k=6):
            expression = step.replace("@", f"({expression})")
        in_span = False
        for c in ours.render_marked("{{ " + expression + " }}", kwargs={"u": "ждюя"}):
            if c in "«»":
                in_span = c == "«"
            else:
                assert in_span == (not c.isascii()), expression
