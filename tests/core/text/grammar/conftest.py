import pytest

from reference.grammar_driver import drive, tekken_tokens


@pytest.fixture(scope="session")
def grammar(build_dir):
    """With every byte, and tokens that cross the edges of values and of characters."""
    words = ['{"', '":', '":"', '": ', '",', '","', '"}', '"]', '},{"', "[]", "{}", "]}", "\n  ", ",\n", '"ab', 'a"']
    words += ["ab", "abc", "red", "é", "éé", "😀", "\\n", '\\"', "\\u00", "\\ud83d", "12", "0.", ".5", "00", "true"]
    words += ["a" * 40]
    tokens = [b"", *(bytes([byte]) for byte in range(256)), *map(str.encode, words), b"a\xc3", b"\xa9b", b"\xf0\x9f"]
    with drive(build_dir, tokens) as driver:
        yield driver


@pytest.fixture(scope="session")
def tekken_grammar(build_dir):
    with drive(build_dir, tekken_tokens()) as driver:
        yield driver
