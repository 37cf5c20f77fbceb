"""Several choices and prompts in one request, `echo`, and the steering fields on their way through."""

import pytest

from host.api.talks import openai_client

COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
HOT = {"temperature": 5, "top_p": 1, "max_tokens": 8, "ignore_eos": True, "return_token_ids": True}


def ids_by_choice(events):
    ids = {}
    for choice in (choice for event in events for choice in event["choices"]):
        ids.setdefault(choice["index"], []).extend(choice["token_ids"])
    return [ids[index] for index in range(len(ids))]


def test_each_choice_is_the_reply_to_the_next_seed(demo):
    chat = HOT | {"messages": [{"role": "user", "content": "Hello!"}]}
    alone = [demo.post(CHAT, **chat, seed=seed) for seed in (7, 8, 9)]
    whole = demo.post(CHAT, **chat, seed=7, n=3)
    assert [choice["message"] for choice in whole["choices"]] == [reply["choices"][0]["message"] for reply in alone]
    assert len(set(map(tuple, ids_by_choice([whole])))) == 3
    assert ids_by_choice(demo.stream(CHAT, **chat, seed=7, n=3)) == ids_by_choice([whole])
    assert (whole["usage"]["prompt_tokens"], whole["usage"]["completion_tokens"]) == (
        alone[0]["usage"]["prompt_tokens"],
        24,
    )


def test_several_prompts(demo):
    prompts = ["Hello", "What is"]
    alone = [
        ids for prompt in prompts for ids in ids_by_choice([demo.post(COMPLETIONS, **HOT, prompt=prompt, seed=1, n=2)])
    ]
    assert ids_by_choice([demo.post(COMPLETIONS, **HOT, prompt=prompts, seed=1, n=2)]) == alone


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the client deprecates this route
def test_echo_scores_a_text_as_it_was_generated(demo):
    start = demo.post("/tokenize", prompt="<|im_start|>system\n<|im_end|>\n<|im_start|>user\nWhat")["tokens"]
    fields = {"prompt": start, "max_tokens": 6, "logprobs": 2, "echo": True, "return_token_ids": True}
    (choice,) = demo.post(COMPLETIONS, **fields)["choices"]
    scores = choice["logprobs"]
    assert "".join(scores["tokens"]) == choice["text"]
    assert all(map(choice["text"].startswith, scores["tokens"], scores["text_offset"]))
    assert (scores["token_logprobs"][0], scores["top_logprobs"][0]) == (None, None)
    assert [max(top.values()) for top in scores["top_logprobs"][-6:]] == scores["token_logprobs"][-6:]

    pieces = [event["choices"][0] for event in demo.stream(COMPLETIONS, **fields)]
    assert "".join(piece["text"] for piece in pieces) == choice["text"]
    assert {key: [value for piece in pieces for value in piece["logprobs"][key]] for key in scores} == scores

    again = demo.post(COMPLETIONS, prompt=start + choice["token_ids"], max_tokens=0, logprobs=2, echo=True)
    assert again["choices"][0]["logprobs"]["tokens"] == scores["tokens"]
    assert again["choices"][0]["logprobs"]["token_logprobs"][: len(start)] == scores["token_logprobs"][: len(start)]
    assert (
        openai_client(demo).completions.create(model="any", prompt="Hi é", echo=True, max_tokens=0).choices[0].text
        == "Hi é"
    )


def test_the_bias_and_each_penalty_reach_the_draw(demo):
    def drawn(**fields):
        return demo.post(COMPLETIONS, prompt="a", max_tokens=12, ignore_eos=True, return_token_ids=True, **fields)[
            "choices"
        ][0]["token_ids"]

    assert drawn(logit_bias={"1500": 100}) == [1500] * 12
    tied = {"logit_bias": {str(token): 100 for token in range(100, 104)}}  # unused, so about equally unlikely
    plain = drawn(**tied)
    for penalty in ({"presence_penalty": 2}, {"frequency_penalty": 2}, {"repetition_penalty": 100}):
        assert drawn(**tied, **penalty) != plain
