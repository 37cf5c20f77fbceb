"""A hub that turns requests away for a while."""

import time

import pytest

ID = "maker/model"
FILES = {"config.json": b"{}", "model.safetensors": b"weights"}


def limit(hub, matches, status, headers):
    """Turns away the first request that `matches`, and returns the times of all of them."""
    times = []

    def intercept(exchange):
        if not matches(exchange):
            return False
        times.append(time.monotonic())
        if len(times) == 1:
            exchange.send_response_only(status)
            for name, value in (headers | {"Content-Length": "0"}).items():
                exchange.send_header(name, value)
            exchange.end_headers()
        return len(times) == 1

    hub.intercept = intercept
    return times


@pytest.mark.parametrize(
    ("place", "headers"), [("/api/", {"RateLimit": '"api";r=0;t=1'}), ("/resolve/", {"Retry-After": "1"})]
)
def test_no_request_comes_before_the_time_that_was_asked_for(hub, place, headers):
    snapshot = hub.publish(ID, {"model.safetensors": b"weights"})
    times = limit(hub, lambda exchange: place in exchange.path, 429, headers)
    assert hub.pull(ID) == snapshot
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {"Retry-After": "3601"}, 3601),
        (503, {"Retry-After": "4000.5"}, 4001),
        (429, {"Retry-After": "9" * 30}, 2**32 - 1),
        (429, {"Date": "Mon, 01 Jan 2001 00:00:00 GMT", "Retry-After": "Mon, 01 Jan 2001 02:00:00 GMT"}, 7200),
        (429, {"RateLimit": '"pages";r=9;t=9000, "api"; t=5000; r=0, "other";r=0;t=4000', "Retry-After": "5"}, 5000),
    ],
)
def test_a_wait_of_over_an_hour_is_refused_at_once(hub, status, headers, seconds):
    hub.publish(ID, FILES)
    limit(hub, lambda exchange: exchange.server is hub.storage, status, headers)
    assert f"try again in {seconds} s" in hub.refusal("pull", ID)


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "soon"}, {"Retry-After": "-5"}, {"RateLimit": ";,=;t"}])
def test_without_a_time_it_tries_again_as_after_any_failure(hub, headers):
    snapshot = hub.publish(ID, FILES)
    limit(hub, lambda exchange: "/api/" in exchange.path, 429, headers)
    assert hub.pull(ID) == snapshot


def test_a_cached_model_does_not_wait(hub, demo):
    hub.publish(ID, demo)
    hub.pull(ID)
    limit(hub, lambda exchange: True, 429, {"Retry-After": "3000"})
    hub.plan(ID)
    assert "as it is in the cache" in hub.log
