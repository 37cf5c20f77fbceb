"""Drafted = plain, resumed = fresh and concurrent = solo, with images and video, on both families."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from reference import lilicorr_standin, standin
from reference.media_parts import frames, image, picture, user

# A piece has 128 rows on the CPU. On CUDA it has 2,048, or 512 beside a stream that decodes.
LARGE = {"cpu": (512, 384), "cuda": (1792, 1280)}


def ids(reply):
    return reply.choices[0].token_ids


def cached(reply):
    return reply.usage.prompt_tokens_details.cached_tokens


@pytest.fixture(scope="module", params=["toy", "toy-super"])
def flags(request, tmp_path_factory):
    model = standin.write(request.param, tmp_path_factory.mktemp("sight") / "model")
    if request.param == "toy":
        lilicorr_standin.write("toy-sink", model.with_name("model-drafter"))
    return ["--model", model, "--context", 8192, "--parallel", 4]


@pytest.fixture(scope="module")
def host(serve, flags):
    with serve(*flags, "--draft-depth", 3) as server:
        assert server.health()["drafter"]
        yield server


@pytest.fixture(scope="module")
def plain(serve, flags):
    with serve(*flags, "--no-drafts", "--prompt-cache-gib", 0, "--vision-cache-gib", 0) as server:
        yield server


def test_a_chat_with_a_piece_edge_inside_an_image_is_exact_and_resumes(host, plain, target):
    messages = [user("Look:", image(picture(1, *LARGE[target])), frames(1, 3), "What is it?")]
    runs = host.tower_runs()
    first = host.chat(*messages)
    assert first.prompt_token_ids.count(18) > {"cpu": 128, "cuda": 2048}[target]
    assert first.speculative["drafted"] > 0
    assert ids(first) == ids(plain.chat(*messages))

    again = host.chat(*messages)
    assert (ids(again), cached(again)) == (ids(first), first.usage.prompt_tokens - 1)

    messages += [{"role": "assistant", "content": "A wall."}, user(image(picture(2)), "And this?")]
    second = host.chat(*messages)
    assert cached(second) >= first.usage.prompt_tokens - 8
    assert ids(second) == ids(plain.chat(*messages))
    assert host.tower_runs() == runs + 3


def test_the_idle_reader_leaves_a_state_past_the_answer(serve, flags, plain):
    fields = {"max_tokens": 40, "chat_template_kwargs": {"enable_thinking": False}}
    messages = [user(image(picture(3, 192, 128)), "Well?")]
    with serve(*flags) as server:
        first = server.chat(*messages, **fields)
        server.wait_until(lambda health: health["counters"]["cache_saves"] == 2)
        messages += [{"role": "assistant", "content": first.choices[0].message.content}, user("Go on.")]
        second = server.chat(*messages, **fields)
    assert cached(second) > first.usage.prompt_tokens
    assert ids(second) == ids(plain.chat(*messages, **fields))


@pytest.mark.parametrize("part", [lambda seed: image(picture(seed, 192, 128)), lambda seed: frames(seed, 4)])
def test_equal_tokens_with_another_picture_resume_nothing_of_it(host, plain, part):
    one, other = (host.chat(user(part(seed), "What?"), max_tokens=24) for seed in (10, 11))
    assert one.prompt_token_ids == other.prompt_token_ids
    assert cached(other) <= other.prompt_token_ids.index(18)
    assert ids(one) != ids(other) == ids(plain.chat(user(part(11), "What?"), max_tokens=24))


def test_requests_at_once_equal_their_solo_runs_and_share_the_tower(host, plain, target):
    shared = image(picture(20, *LARGE[target]))
    chats = [user(shared, "One"), user("Two " * 9, shared, shared), user(frames(21, 5), "Three"), user("Only text")]
    runs = host.tower_runs()
    with ThreadPoolExecutor(len(chats)) as threads:
        together = list(threads.map(lambda message: ids(host.chat(message, max_tokens=24)), chats))
    assert host.tower_runs() == runs + 2
    assert together == [ids(plain.chat(message, max_tokens=24)) for message in chats]


def test_states_on_disk_go_by_the_picture(serve, flags, tmp_path):
    def ask_after_restart(seed):
        with serve(*flags, "--prompt-cache-disk", tmp_path) as server:
            return server.chat(user(image(picture(seed, 192, 128)), "What?"))

    first, again, other = ask_after_restart(30), ask_after_restart(30), ask_after_restart(31)
    assert (ids(again), cached(again)) == (ids(first), first.usage.prompt_tokens - 1)
    assert cached(first) == cached(other) == 0
