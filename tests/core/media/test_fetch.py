"""The address rule as a pure function, and fetching from mocks on loopback."""

import gzip
import ipaddress
import os
import random

import pytest

from reference.mock_server import mock_server

BODY = b"a picture" * 100
ALLOWED = {"fetch": 1, "allow": "127.0.0.1"}
SPECIAL = "private, loopback or otherwise special address"


def verdicts(media, addresses, **options):
    lines = media.run("addresses", "".join(f"{address}\n" for address in addresses), fetch=1, **options)
    return [line == b"true" for line in lines.split()]


def test_special_addresses_in_every_wrapping(media):
    v4 = "0.0.0.0 10.1.2.3 100.64.0.1 127.255.0.1 169.254.1.1 172.31.255.255 192.0.0.9 192.168.0.1 198.19.0.1 224.0.0.1"
    wrapped = [prefix + address for address in v4.split() for prefix in ["", "::ffff:", "64:ff9b::", "::"]]
    v6 = ":: ::1 fe80::1 fec0::1 fd00::1 ff02::1 2001::1 2001:db8::1 2002:7f00:1:: 64:ff9b:1::1 100::1 ::ffff:0:a00:1"
    assert not any(verdicts(media, [*wrapped, *v6.split(), "255.255.255.255"]))


def test_public_addresses(media):
    edges = "9.255.255.255 11.0.0.0 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 2001:200::1 2a00::1"
    assert verdicts(media, [*edges.split(), "::ffff:11.0.0.0", "64:ff9b::11.0.0.0"]) == [True] * 10


def test_the_rule_agrees_with_python(media):
    draw = random.Random(0)
    addresses = [ipaddress.IPv4Address(draw.getrandbits(32)) for _ in range(20000)]
    assert verdicts(media, addresses) == [address.is_global and not address.is_multicast for address in addresses]


def test_allow_list(media):
    addresses = ["10.0.16.1", "::ffff:10.0.31.255", "10.0.32.0", "64:ff9b::10.0.16.1", "fd00::1"]
    assert verdicts(media, addresses, allow="10.0.16.0/20") == [True, True, False, False, False]
    assert verdicts(media, addresses, allow="fd00::/8") == [False, False, False, False, True]
    for text in ["10.0.0.0/33", "10.0.0.0/", "10.0.0.0/8x", "::/129", "localhost"]:
        assert "is not an address or a range" in media.refusal("addresses", "", fetch=1, allow=text)


def answer(exchange):
    route, _, rest = exchange.path[1:].partition("/")
    if route == "to":
        exchange.reply(302, headers={"Location": rest})
    elif route == "hops" and int(rest) > 0:
        exchange.reply(302, b"moved", {"Location": f"/hops/{int(rest) - 1}"})
    elif route == "status":
        exchange.reply(int(rest))
    elif route == "unsized":
        exchange.reply(200, BODY, {"Content-Length": ""})
    elif route == "gzip":
        exchange.reply(200, gzip.compress(BODY), {"Content-Encoding": "gzip"})
    elif route in ("cut", "stall"):
        exchange.reply(200, BODY, {"Content-Length": str(len(BODY) + 1)})
        if route == "stall":
            exchange.rfile.read()
    else:
        exchange.reply(200, BODY)


@pytest.fixture
def site():
    with mock_server(answer) as server:
        yield server


@pytest.fixture
def neighbour():
    with mock_server(answer, "127.0.0.2") as server:
        yield server


def test_nothing_is_fetched_unless_asked_for(media, site):
    assert "--vision-urls" in media.refusal("url", site.url)
    assert not site.seen


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1", "0x7f000001", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_however_it_is_spelled(media, site, host):
    assert SPECIAL in media.refusal("url", f"http://{host}:{site.server_port}/", fetch=1)
    assert not site.seen


def test_each_redirect_is_checked(media, site, neighbour):
    url = f"{site.url}/to/{neighbour.url}/"
    assert SPECIAL in media.refusal("url", url, **ALLOWED)
    assert not neighbour.seen
    assert media.run("url", url, fetch=1, allow="127.0.0.0/30") == BODY


def test_a_proxy_is_no_way_round(media, site, neighbour):
    env = {**os.environ, "http_proxy": site.url, "all_proxy": site.url, "no_proxy": "", "NO_PROXY": ""}
    assert SPECIAL in media.refusal("url", neighbour.url, env=env, **ALLOWED)
    assert not site.seen


def test_only_http(media, site, tmp_path):
    (tmp_path / "file").write_bytes(BODY)
    for url in [(tmp_path / "file").as_uri(), site.url.replace("http", "ftp")]:
        assert "must be a data URL" in media.refusal("url", url, **ALLOWED)
        assert "other than http" in media.refusal("url", f"{site.url}/to/{url}", **ALLOWED)


@pytest.mark.parametrize("route", ["sized", "unsized", "gzip", "hops/5"])
def test_size_limit(media, site, route):
    assert media.run("url", f"{site.url}/{route}", max_bytes=len(BODY), **ALLOWED) == BODY
    assert "limit of 899 B" in media.refusal("url", f"{site.url}/{route}", max_bytes=len(BODY) - 1, **ALLOWED)


@pytest.mark.parametrize(
    ("route", "options", "cause"),
    [
        ("hops/6", {}, "redirects more than 5 times"),
        ("status/404", {}, "status 404"),
        ("status/304", {}, "status 304"),
        ("cut", {}, "1 bytes"),
        ("stall", {"timeout_ms": 200}, "longer than 0.2 s"),
        ("stall", {"cancel_ms": 100}, "cancelled"),
    ],
)
def test_failures_are_named(media, site, route, options, cause):
    assert cause in media.refusal("url", f"{site.url}/{route}", **ALLOWED, **options)
