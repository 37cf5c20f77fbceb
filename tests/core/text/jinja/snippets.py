"""Small templates, by topic, and the variables they see. jinja2 says what each gives."""

VARIABLES = {
    "s": "  Hello, wörld  ",
    "n": 7,
    "nothing": None,
    "nums": [3, 1, 2],
    "words": ["b", "A", "a", "C"],
    "d": {"b": 1, "a": [1.5, None, True], "é\"'": {"x": "y\n"}, "items": "key", "pop": "hidden"},
    "people": [{"name": "Cy", "age": 30}, {"name": "al", "age": 20, "pet": {"kind": "cat"}}, {"name": "Bo", "age": 30}],
    "wide": {f"key{i}": i for i in range(40)},
    "huge": 2**64 - 1,
}


def printed(*expressions: str) -> list[str]:
    return ["{{ " + expression + " }}" for expression in expressions]


WHITE_SPACE = [
    "",
    "text\n",
    "text\n\n",
    "a\r\nb\rc\r\n",
    "{% if true %}\r\n  a\r\n  {% endif %}\r\nb{{ 'x\r\ny' }}",
    "  {% if true %}\n\n  a\n\t {% endif %}  \nb",
    "a  {% if true %} b {% endif %} c",
    "{{ 1 }}  {% if true %}b{% endif %}",
    "{% if true %}\n  {% if true %}b{% endif %}{% endif %}",
    "  {{ 1 }}\n  {{ 2 }}\n",
    "a \n {%- if true -%} \n b \n {%- endif -%} \n c",
    "a \n {{- 1 -}} \n b {{-1}} {{+ 2 }}",
    "a\n  {%+ if true +%}\nb{% endif %}",
    "a\n  {# note #}\nb {#- note -#} c\n {#+ note +#}\nd{##}e {#-#} f",
    "a\u00a0\u3000{{- 1 -}}\u2003b",
    "{ a } { { }} %} #} {",
    "{% raw %}\n{{ a }} {% if %}\n  {% endraw %}\nb",
    "a {%- raw -%} {{ a }} {%- endraw -%} b",
    "{{ '}}' }}{{ {'a': {'b': 1}} }}{% set x = '%}' %}{{ x }}",
    "{%if true%}a{%else%}b{%endif%}{% if true: %}c{% endif %}",
]

LITERALS = printed(
    "true, True, false, False, none, None",
    "1_000, 0x1F, 0o17, 0b11, 1e3, 1.5E-3, 1_0.2_5, 1e999",
    "1.0, 0.1 + 0.2, 1e15, 1e16, 1.5e300, 0.0001, 0.00001, -0.0, 123456789.125, 5e-324, 1 / 3",
    r"""'a' "b" 'c\'d' "\"\\\n\t\x41\u00e9\U0001F600\101\0\q" """,
    "'a\\\nb'",
    r"""["it's", 'say "x"', 'both \' "', '\x00\x7f\xa0\xad\u200b\u2028é😀\U000e0001\\']""",
    "[], [1,], (), (1,), (1, 2), {}, {'a': 1, 2: none,}, {1: 'a', 1.0: 'b', true: 'c'}, {(1, 2): 3}",
    "d",
    "huge, huge + 1, -huge, huge | tojson",
    "d.keys(), d.values(), wide.items() | list | last, {'a': 1}.items()",
)

OPERATORS = printed(
    "1 + 2 * 3 - 4, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, 1 - -1, +true, true + true",
    "7 / 2, 4 / 2, 7 // 2, -7 // 2, 7 // -2, 7 % 3, -7 % 3, 7 % -3, 7.5 // 2, -7.5 % 2, 1 // 0.1, n // -1",
    "'a' ~ 1 ~ none ~ missing ~ [1], 1 ~ 2 * 3, -n | abs, 'a' + 'b' | upper",
    "'ab' * 3, 2 * 'é', 'a' * -1, [1] * 2, (1,) * 2, [] * 5, nums + [4], (1,) + (2,)",
    "1 < 2 < 3, 1 < 3 < 2, 1 == 1.0 == true, 'a' < 'é', 'Z' >= 'a', [1, 2] < [1, 3], [1] <= [1, 0], 1 != '1'",
    "[1] == (1,), {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, none == none, d == wide",
    "'ell' in s, '' in s, 2 in nums, 'b' in d, 'z' not in d, not 1 in nums, 'key39' in wide, 1 in wide",
    "0 or '' or 'x', 1 and [] and 2, none or none, not 0.0, not {}, false and missing.x, true or 1 / 0",
    "1 if false else 2 if false else 3, (1 if false) is defined, 1 if true if false else 2",
    "'%s and %r: %d%% %5.2f %-4s| %03d %+d %x %e %g' % ('a', 'b', 3.9, 2.345, 'é', -5, 1, 255, 1.5, 1e-5)",
    "'%s' % nums, '%(b)s' % d, '%.2s' % 'éèà', '%s-%s' | format(1, none), '%(a)s' | format(a=1)",
    "'<' + '&' | safe + '\"', ('<' | safe) ~ '<', '<' | e | e, ['a' | safe], ' <' | safe | trim + \"'\"",
)

ACCESS = printed(
    "nums[0], nums[-1], nums[3], nums[-4], nums.1, [[1, 2]].0.1, nums[true], nums['a'], nums[1.0]",
    "s[2], s[-6], s[99], s[9:12], s[::-1], s[-3::-2], s[:-99], s[5:2]",
    "nums[1:], nums[:-1], nums[::-1], nums[::2], nums[none:2], nums[-9:9], (1, 2)[1:], nums[2:0:-1]",
    "d.b, d['a'][0], d.z, d[1], d[[1]], people[1].pet.kind, wide.key20, nothing.x, nothing[0], n.x, s.x",
    "d['items'], d.items is callable, wide['items'] is defined, d.pop is defined, d['pop'], s.title is defined",
    "missing, missing is defined, missing | length, missing | list, not missing, 1 in missing, missing == other",
    "missing | default('x'), missing | string, missing | trim, missing | items | list, missing | join, missing | first",
    "d.__class__, s.__len__, namespace(_a=1)._a",
)

METHODS = printed(
    "s.strip(), s.lstrip(), s.rstrip(), s.strip(' Hd'), 'éaè'.strip('èé'), '\u3000\x1fa\x85'.strip(), s.strip('')",
    "s.split(), s.split(' '), s.split(none, 1), s.split('l', 2), s.split(sep='l', maxsplit=0)",
    "''.split(), ''.split('a')",
    "s.rsplit(none, 1), s.rsplit('l', 1), 'aaa'.rsplit('aa'), ('x' ~ '-' * 99).rsplit('x')",
    r"'a\r\nb\n\nc\u2028d\n'.splitlines(), 'a\r\nb'.splitlines(true), ''.splitlines()",
    "s.partition('l'), s.rpartition('l'), s.partition('z'), s.rpartition('z')",
    "s.startswith('  H'), s.endswith(('x', ' ')), s.startswith('H', 2), s.endswith('o', 0, 7), s.startswith(())",
    "s.find('r'), s.find('z'), s.rfind('l'), s.find('l', 6), s.find('l', -5), s.index('ö'), s.rindex(' '), s.rfind('')",
    "s.count('l'), s.count(''), 'aaa'.count('aa'), s.removeprefix('  '), s.removesuffix('x'), s.removesuffix(' ')",
    "s.replace('l', 'LL'), s.replace('l', '', 1), 'aé'.replace('', '-'), ''.replace('', 'x'), 'ab'.replace('', '-', 2)",
    "'straße ﬁn ǆ'.upper(), 'ΟΔΟΣ Σ İ'.lower(), \"it's a-b 1st ǆ ßa\".title(), 'éA b'.capitalize()",
    "'12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' '.isspace(), 'a1'.islower(), '1'.isupper()",
    "'-'.join(words), ''.join(d), 'é'.center(4, '*'), 'ab'.center(5), 'a'.ljust(3), 'a'.rjust(3, '0'), '-1'.zfill(4)",
    "'{} {}'.format(1, [2]), '{1}{0}{{}}{a!r}'.format('x', 'y', a='z'), '{}'.format(missing)",
    "'{:>4}|{:*^6}|{:03d}|{:.2f}|{:4}|{:4}|{:+d}|{:.1}'.format('a', 'abc', -7, 2.675, 1, 'é', 1, 'xy')",
    "d.get('b'), d.get('z'), d.get('z', 0), d.copy() == d, nums.index(2), nums.count(1), d.keys()[0]",
)

FILTERS = printed(
    "none | default('x'), none | default('x', true), '' | d('x', boolean=true), 0 | default(1)",
    "'42' | int, ' -4_2 ' | int, '4.9' | int, 'x' | int, 'x' | int(5), 'ff' | int(base=16), -2.7 | int, none | int",
    "true | int, '0x1f' | int(0, 16), 'nan' | int, '1e3' | float, 'x' | float, 2 | float, '-inf' | float, [] | float",
    "2.5 | round, 3.5 | round, 2.675 | round(2), 7 | round, 2.11 | round(1, 'ceil'), 7 | round(0, 'floor'), -1.5 | abs",
    "s | trim, s | trim(' H'), none | trim, s | upper, s | lower, 'aB' | capitalize, \"it's (a)b-cD\" | title",
    "s | length, d | count, s | wordcount, 'a' | center(4), 1.0 | string, s | replace('l', 1, 2), 12 | replace(1, 3)",
    r"'a\n\nb\r\nc\n' | indent, 'a\n\nb' | indent(2, true), 'a\n\nb\n' | indent('>', blank=true), '' | indent(first=1)",
    "'one two three four' | truncate(12), 'one two three four' | truncate(9, true, '…', 0), 'one' | truncate(3)",
    "d | tojson",
    "d | tojson(indent=2), [[], {}] | tojson(indent=0), nums | tojson(indent='\t'), (1, 2) | tojson",
    "d | tojson(sort_keys=true, separators=(',', ':')), {1: 2, none: 3, 1.5: 4, false: 5} | tojson",
    r"'<é😀>&\x7f\x01\b\f/' | tojson, '<é😀>\x7f' | tojson(ensure_ascii=true), ['inf' | float, 'nan' | float] | tojson",
    "nums | first, nums | last, s | first, d | last, [] | first, [] | last, 'é1' | list, d | list, d | items | first",
    "nums | join, nums | join(', '), people | join('/', attribute='name'), nums | reverse | list, 'aé' | reverse",
    "nums | sort, words | sort, words | sort(true), words | sort(case_sensitive=true), wide | sort | first",
    "people | sort(attribute='age,name') | map(attribute='name') | list, people | sort(attribute='age', reverse=true)",
    "{'b': 1, 'A': 2, 'a': 0} | dictsort, {'b': 1, 'a': 2} | dictsort(by='value', reverse=true)",
    "words | unique | list, words | unique(true) | list, people | unique(attribute='age') | list | length",
    "nums | min, nums | max, words | min, words | max, people | max(attribute='age'), [] | max",
    "nums | sum, people | sum('age', 0.5), [[1], [2]] | sum(start=[])",
    "nums | batch(2) | list, nums | batch(2, 0) | list",
    "words | map('upper') | list, words | map('replace', 'a', 'x') | join, none | map('upper') | list",
    "people | map(attribute='pet') | list, people | map(attribute='pet.kind', default='-') | list",
    "[nums] | map(attribute='1') | list, [0, 1, ''] | select | list, nums | reject('odd') | list",
    "nums | select('>', 1) | list, nums | select('in', [1, 2]) | list, none | selectattr('a') | list",
    "people | selectattr('pet') | list, people | rejectattr('age', 'equalto', 30) | list",
    "people | selectattr('pet', 'undefined') | map(attribute='name') | first, (nums | select)[0]",
    "'a generator is always true' if [] | select",
)

SUBJECTS = "[missing, none, true, false, 0, 1.5, 'a', 'A', [], (), {}, range(1), d.keys(), [] | select, range]"
TESTS = [
    *(
        f"{{% for x in {SUBJECTS} %}}{{{{ x is {name} }}}} {{% endfor %}}"
        for name in (
            *("defined", "undefined", "none", "boolean", "true", "false", "number", "integer", "float", "string"),
            *("mapping", "sequence", "iterable", "callable", "not none", "sameas false", "eq 0", "in [0, 'a']"),
        )
    ),
    *printed(
        "n is odd, n is even, n is divisibleby 7, n is divisibleby(2), 'a' is lower, 'a' is upper, 'a' | e is escaped",
        "n is lt 8, n is ge(8), n is ne n, 'trim' is filter, 'odd' is test, 'x' is test, not n is string and 1",
    ),
]

LOOPS = [
    "{% for x in nums %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.length }}{% endfor %}",
    "{% for x in nums %}{{ loop.first, loop.last, loop.previtem, loop.nextitem, loop['depth'] }}{% endfor %}",
    "{% for x in nums if x > 1 %}{{ x, loop.index, loop.length, loop.last, loop.nextitem }}{% endfor %}",
    "{% for x in [1, 1, 2] %}{{ loop.cycle('a', 'b'), loop.changed(x) }}{% endfor %}",
    "{% for k, v in wide.items() %}{{ k }}={{ v }}{% endfor %}{% for c in 'aé' %}{{ c }}.{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{% for x in 1, 2 %}{{ x }}{% endfor %}",
    "{% for x in missing %}a{% else %}b{% endfor %}{% for x in nums if false %}a{% else %}b{% endfor %}",
    "{% for x in nums %}{% break %}{% else %}a{% endfor %}{% for x in nums %}b{% else %}c{% endfor %}",
    "{% for x in range(9) %}{% if x is odd %}{% continue %}{% elif x > 4 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in nums %}{% for y in nums if loop.first %}{{ loop.index }}{% break %}{% endfor %}{{ x }}{% endfor %}",
    "{% set ns = namespace(go=1) %}{% for x in nums if ns.go %}{{ x }}{% set ns.go = 0 %}{% endfor %}",
    "{% set once = nums | select %}{{ once | first, once | list, once | list }}",
    "{{ range(3) | list, range(1, 9, 3) | list, range(3, 0, -1) | list, range(-1) | list, range(5)[-1] }}",
    "{% set comma = joiner() %}{% for x in nums %}{{ comma() }}{{ x }}{% endfor %}",
]

SCOPES = [
    "{% set x = 0 %}{% for i in nums %}{{ x }}{% set x = x + i %}{{ x }}{% endfor %}{{ x, i }}",
    "{% if true %}{% set n = 1 %}{% endif %}{{ n }}{% if false %}{% set s = 1 %}{% endif %}{{ s }}",
    "{% for i in [1] %}[{{ n }}]{% endfor %}{% set n = 1 %}{{ n }}",
    "{% for i in [1] %}[{{ n }}]{% endfor %}{% set n = n + 1 %}{{ n }}",
    "{% set a, b = 1, 2 %}{% set a, b = b, a %}{% set c = 1, %}{{ a, b, c }}",
    "{% set ns = namespace({'a': 1}) %}{% for i in nums %}{% set ns.a = ns.a + i %}{% endfor %}{{ ns['a'] }}",
    "{% set ns = namespace() %}{% set ns.a, ns.b = 1, 2 %}{% set ns.c %}x{% endset %}{{ ns.a, ns.b, ns.c, ns.d }}",
    "{% set x | upper | trim %} a{% set y = 1 %}{{ n }} {% endset %}{{ x, y }}",
    "{% filter replace('a', 'b') | upper %}a{{ n }}{% endfilter %}",
    "{% with n = 1, m = n %}{{ n, m }}{% set z = 1 %}{% endwith %}{{ n, m, z }}",
    "{% for i in nums %}{% generation %}\n{{ loop.index }}{% set y = 1 %}{% endgeneration %}{{ y }}{% endfor %}",
    "{% set a = 'x' ~ n %}{% set b = a ~ 'b' %}{% set c = a ~ 'c' %}{{ a, b, c, b ~ b, b[:1] ~ 'd', b }}",
    "{% set a = [1] + [2] %}{% set b = a + [3] %}{% set c = a + [4] %}{{ a, b, c, b + [b], b[:1] + [5], b }}",
    "{{ dict(a=1), dict(d, b=2).b, dict([(1, 2)]) }}{% set range = 1 %}{{ range }}",
    "{% if false %}{{ 1 | no_such_filter }}{{ 1 is no_such_test }}{% endif %}{{ 1 | no_such_filter if false }}",
    "{{ tools, documents, add_generation_prompt, messages }}",
    "{{ strftime_now('%Y %% [%z%Z]'), strftime_now('%f') | length }}",
]

MACROS = [
    "{% macro f(a, b=2, c=a) %}{{ a, b, c }}{% endmacro %}{{ f(1) }}{{ f(1, c=3) }}{{ f() }}{{ f(*nums) }}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(100) | length }}{{ f(**{'n': 1}) + 'x' }}",
    "{% macro f() %}{{ x, g(), i }}{% set x = 3 %}{% endmacro %}{% macro g() %}g{% endmacro %}"
    "{% set x = 1 %}{% for i in [1] %}{% set x = 2 %}{{ f() }}{% endfor %}{{ x }}",
    "{% macro f(a) %}{{ a, varargs, kwargs }}{% endmacro %}{{ f(1, 2, 3, b=4) }}{{ f() }}",
    "{% macro f(kwargs) %}{{ kwargs }}{% endmacro %}{{ f(1) }}",
    "{% macro f(a) %}{% macro g() %}{{ a }}{% endmacro %}{{ g() }}{% endmacro %}{{ f(1) }}{{ g }}",
    "{% macro f(ns) %}{% set ns.x = 2 %}{% endmacro %}{% set ns = namespace(x=1) %}{{ f(ns) }}{{ ns.x }}",
    "{% macro f(a) %}<{{ caller(a) if caller }}>{% endmacro %}{% call(x) f(1) %}{{ x, n }}{% endcall %}{{ f(1) }}",
]

VALID = WHITE_SPACE + LITERALS + OPERATORS + ACCESS + METHODS + FILTERS + TESTS + LOOPS + SCOPES + MACROS

INVALID = [
    *("{{", "{{ 1", "{% if", "{# a", "{% raw %}a", "{{ 'a }}", "{{ }}", "{% %}", "{{ 1 %}", "{% if 1 }}"),
    *("{% if 1 %}", "{% endif %}", "{% for x in nums %}{% endif %}", "{% if 1 %}{% else %}{% else %}{% endif %}"),
    *("{% break %}", "{% do 1 %}", "{% set 1 = 2 %}", "{% set true = 2 %}", "{% set d['a'] = 1 %}"),
    *("{% set d.a = 1 %}", "{% set a, b = nums %}", "{% for x in none %}{% endfor %}", "{% for x in n %}{% endfor %}"),
    "{% if 1 if 1 else 2 %}{% endif %}",
    "{% for x in nums %}{% macro f() %}{% continue %}{% endmacro %}{% endfor %}",
    "{% for x in [] %}{{ x | no_such_filter }}{% endfor %}",
    "{% macro f(a=1, b) %}{% endmacro %}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, a=2) }}",
    "{% macro f() %}{% endmacro %}{% call f() %}{% endcall %}",
    "{{ f() }}{% macro f() %}{% endmacro %}",
    *printed("1 +", "(1", "[1}", "1 2", "a.", "a ? b", "f(a=1, 2)", r"'\x4'", "1 is odd is odd", "1 is no_such_test"),
    *printed("missing.x", "missing[0]", "missing[1:]", "missing()", "missing + 1", "'a' + missing", "-missing"),
    *printed("missing < 1", "missing | int", "missing | tojson", "d.z.z", "missing in s", "missing | indent"),
    *printed("'a' + 1", "'a' + none", "[1] + (2,)", "d + d", "'a' * 1.5", "-s", "1 < 'a'", "none < none", "1 + 2 ~ 3"),
    *printed("1 / 0", "1 // 0", "1.0 % 0", "0 ** -1", "1 in s", "1 in none", "[] in d", "{[]: 1}", "n()"),
    *printed("nothing[1:]", "d[1:]", "nums[::0]", "nums['a':]", "'%s %s' % 1", "'%s' % (1, 2)", "'%d' % 'a'"),
    *printed("nums.append(1)", "nums.pop()", "d.update({})", "d.pop('b')", "s.no_such_method()", "nums.index(9)"),
    *printed("s.split('')", "s.strip(1)", "s.startswith(['a'])", "s.index('z')", "'-'.join(nums)", "s.upper(1)"),
    *printed("'{}'.format()", "'{'.format()", "s.replace('a')", "nothing | length", "n | list", "nums | items | list"),
    *printed("nums | select | length", "nums | select | last", "nums | select | tojson", "d.keys() | tojson"),
    *printed("[1, 'a'] | sort", "words | sum", "d | tojson(width=1)", "nums | dictsort", "nums | map('x') | list"),
    *printed("range(1.5)", "range(1, 2, 0)", "range(100001)", "raise_exception('no')"),
]
