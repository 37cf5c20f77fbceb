"""guidellm, as it comes. `scripts/test slow` installs it."""

import json
import os
import subprocess

import pytest

REQUESTS, OUTPUT_TOKENS = 12, 24


@pytest.mark.slow
@pytest.mark.parametrize("route", ["/v1/chat/completions", "/v1/completions", "/v1/responses"])
def test_guidellm(demo, bundled_model, tmp_path, route):
    if "TF_GUIDELLM" not in os.environ:
        pytest.skip("TF_GUIDELLM does not name the guidellm program")
    options = {
        "--backend": f"kind=openai_http,target={demo.url},request_format={route}",
        "--tokenizer": f"kind=huggingface_auto,model={bundled_model}",
        "--data": f"kind=synthetic_text,prompt_tokens=64,output_tokens={OUTPUT_TOKENS}",
        "--profile": "kind=concurrent,streams=4",
        "--constraint": f"kind=max_requests,count={REQUESTS}",
        "--output": "kind=json,path=report.json",
    }
    command = [os.environ["TF_GUIDELLM"], "run", *(word for option in options.items() for word in option)]
    before = demo.health()["generated_tokens"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600)
    assert demo.health()["generated_tokens"] - before == REQUESTS * OUTPUT_TOKENS
    # On a busy machine it may stop listening before its workers' last results arrive, so its own count may be short.
    (benchmark,) = json.loads((tmp_path / "report.json").read_text())["benchmarks"]
    requests = benchmark["requests"]
    assert (requests["errored"], requests["incomplete"]) == ([], [])
    assert {request["output_tokens"] for request in requests["successful"]} == {OUTPUT_TOKENS}
    assert all(request["time_to_first_token_ms"] > 0 for request in requests["successful"])
