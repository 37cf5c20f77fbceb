import base64
import random
import urllib.parse

import pytest

FILE = random.Random(0).randbytes(301)
TEXT = base64.b64encode(FILE).decode()


@pytest.mark.parametrize("length", [1, 2, 3, 4, 301])
def test_base64_both_ways(media, length):
    text = media.run("base64", FILE[:length])
    assert text == base64.b64encode(FILE[:length])
    assert media.run("url", b"data:;base64," + text) == FILE[:length]


SPELLINGS = {
    "lines": "data:image/png;base64," + base64.encodebytes(FILE).decode(),
    "CRLF": "data:image/png;base64," + base64.encodebytes(FILE).decode().replace("\n", "\r\n"),
    "no padding": "data:image/png;base64," + TEXT.rstrip("="),
    "URL-safe": "data:image/png;base64," + base64.urlsafe_b64encode(FILE).decode(),
    "quoted": "data:image/png;base64," + urllib.parse.quote(TEXT, safe=""),
    "wrong type": "data:application/octet-stream;base64," + TEXT,
    "no type": "data:base64," + TEXT,
    "parameters": "data:image/jpg;name=a.jpg;charset=utf-8;base64," + TEXT,
    "a browser's recording": "data:video/webm;codecs=vp8,opus;base64," + TEXT,
    "case and spaces": f" DATA:image/PNG; Base64, {TEXT}\n",
    "not base64": "data:image/png," + urllib.parse.quote(FILE),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(media, spelling):
    assert media.run("url", SPELLINGS[spelling]) == FILE


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("data:image/png;base64,b'QUJD'", "bad base64: ''' at position 2"),
        ("data:image/png;base64,QUé", "bad base64: byte 195"),
        ("data:image/png;base64,QQ==QQ==", "follows the padding"),
        ("data:image/png;base64,QUJDR", "cut off"),
        ("data:image/png;base64,", "empty"),
        ("data:image/png;base64", "malformed"),
        ("data:video/jpeg;base64,QUJD,QUJD", "list of frames"),
        pytest.param("data:video/jpeg;base64," + "QQ," * 65537, "more than 65536 frames", id="endless"),
        ("QUJD", "must be a data URL"),
        ("picture.png", "must be a data URL"),
    ],
)
def test_refusals(media, url, cause):
    assert cause in media.refusal("url", url)
