"""jinja2 with transformers' settings. Importing transformers' own would load torch; a slow test compares the two."""

import functools
import json
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, ClassVar

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox

from core.text.chat.driver import InputError, Json, Renderer

FAILS = None  # the outcome of a template that raises


class GenerationTag(jinja2.ext.Extension):
    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("print_body"), [], [], body, lineno=line)

    def print_body(self, caller: Callable[[], str]) -> str:
        return caller()


def tojson(
    x: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None, sort_keys: Any = False
) -> str:
    return json.dumps(x, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def raise_exception(message: str) -> None:
    raise jinja2.TemplateError(message)


@functools.cache
def compile_template(source: str) -> jinja2.Template:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = tojson
    environment.globals.update(raise_exception=raise_exception, strftime_now=lambda text: datetime.now().strftime(text))
    return environment.from_string(source)


def expected_outcome(
    source: str,
    messages: Sequence[Json] = (),
    tools: Sequence[Json] = (),
    kwargs: Json | None = None,
    add_generation_prompt: bool = False,
    compiler: Callable[[str], jinja2.Template] = compile_template,
) -> str | None:
    variables = {"messages": list(messages), "tools": list(tools) or None, "documents": None, **(kwargs or {})}
    try:
        return compiler(source).render(add_generation_prompt=add_generation_prompt, **variables)
    except (jinja2.TemplateError, ArithmeticError, AttributeError, LookupError, SyntaxError, TypeError, ValueError):
        return FAILS


def assert_same_outcome(ours: Renderer, source: str, **request: Any) -> str | None:
    """Both give the same text, which is returned, or both fail."""
    expected = expected_outcome(source, **request)
    try:
        actual = ours.render(source, **request)
    except InputError:
        if expected is FAILS:
            return FAILS
        raise
    assert actual == expected, f"{source[:200]!r} gave {actual!r}, not {expected!r}"
    return expected
