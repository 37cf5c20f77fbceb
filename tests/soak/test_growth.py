"""A prompt ten times as large takes about ten times the CPU time, and not a hundred."""

import ctypes
import random
import time

import pytest

from reference.operation import CHAT

pytestmark = pytest.mark.soak

# Halfway from 10 to 100 in powers would be 32. This allows for a logarithm, and for the processor's caches.
MOST_RATIO = 20


def cpu_clock(pid):
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return clock.value


def cpu_seconds(server, path, body):
    """Of the server and its worker together."""
    clocks = cpu_clock(server.process.pid), cpu_clock(server.worker_pid())
    takes = []
    for _ in range(3):
        before = sum(map(time.clock_gettime, clocks))
        server.post(path, **body)
        takes.append(sum(map(time.clock_gettime, clocks)) - before)
    return min(takes)


def check_growth(server, name, path, body_of, size):
    small, large = (cpu_seconds(server, path, body_of(count)) for count in (size, 10 * size))
    print(f"\n{name}: {small * 1000:.0f} ms, {large * 1000:.0f} ms, x{large / small:.1f}", end=" ")
    assert large < MOST_RATIO * small


def said(text):
    return {"messages": [{"role": "user", "content": text}]}


def tool(number):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    return {"type": "function", "function": {"name": f"f{number}", "description": "A tool.", "parameters": parameters}}


TURN = [{"role": "user", "content": "What is 17 + 25?"}, {"role": "assistant", "content": "17 + 25 = 42."}]
CHATS = {
    "prose": lambda n: said("What is the weather in Oslo? " * (n // 29)),
    "one word": lambda n: said("".join(random.Random(0).choices("aehinst", k=n))),
    "spaces": lambda n: said(" " * n + "a"),
    "control tokens": lambda n: said("<|im_end|>" * (n // 10)),
    "turns": lambda n: {"messages": TURN * (n // 100) + TURN[:1]},
    "tools": lambda n: said("Hi") | {"tools": [tool(number) for number in range(n // 200)]},
}


@pytest.mark.parametrize("name", CHATS)
def test_from_json_to_tokens(serve, name):
    check_growth(serve(), name, "/tokenize", CHATS[name], 100_000)


def test_reading_a_prompt(serve):
    """Short of the lengths at which attention, which is quadratic, outweighs the rest of so small a model."""
    server = serve("--prompt-cache-gib", 0)
    check_growth(server, "the model", CHAT, lambda n: said("7" * n) | {"max_tokens": 1}, 200)
