from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faintspot import UsageError
from faintspot.io.addresses import get_stream_name, is_stream_address, parse_address, redact_address


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://admin:a#b?c@cam/live", "rtsp://admin:***@cam/live"),
        ("rtsp://admin:a@b c/d@cam:554/live", "rtsp://admin:***@cam:554/live"),
        ("rtsp://cam/live?user=a&password=p@ss&x=1", "rtsp://cam/live?user=a&password=***&x=1"),
        ("http://a:p@ss@cam/v?loginpas=p@ss&q=p@ss", "http://a:***@cam/v?loginpas=***&q=***"),
        ("rtsp://cam/user=a_password=pw_channel=1", "rtsp://cam/user=a_password=***"),
        ("rtsp://admin:secret/live", "rtsp://admin:***/live"),
        ("cannot open rtsp:/a:pw@cam/live today", "cannot open rtsp:/a:***@cam/live today"),
        ("rtmp://a:pw@cam/live", "rtmp://a:***@cam/live"),
        ("rtsp://cam:554/live: timed out", "rtsp://cam:554/live: timed out"),
        ("rtsp://cam: timed out", "rtsp://cam: timed out"),
        ("udp://[::1]:5000", "udp://[::1]:5000"),
        ("night/a@2x.png", "night/a@2x.png"),
    ],
)
def test_redaction_removes_only_secrets(text, expected):
    assert redact_address(text) == expected
    assert redact_address(expected) == expected


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"@#?/:&=[] 1ä", "pwd="]), max_size=5).map("".join))
def test_password_with_any_punctuation_is_redacted_and_sent_intact(punctuation):
    password = f"QQ{punctuation}ZZ"
    address = f"rtsp://admin:{password}@cam:554/live"
    try:
        parsed = parse_address(address)
    except UsageError as error:
        text = str(error)
    else:
        text, parts = repr(parsed), urlsplit(parsed.url)
        assert (parts.hostname, unquote(parts.password)) == ("cam", password)
    text += redact_address(address) + get_stream_name(address)
    assert "QQ" not in text
    assert "ZZ" not in text


@pytest.mark.parametrize(
    "address", ["rtmp://cam/a", "tcp://cam", "rtsp://", "rtsp://cam:99999", "rtsp://cam:554/a@b"]
)
def test_invalid_address_is_a_usage_error(address):
    with pytest.raises(UsageError):
        parse_address(address)


def test_addresses_are_distinguished_from_paths():
    assert all(
        map(is_stream_address, ["-", "RTSP://a", Path("rtsp://a"), "/dev/video0", "camera:0"])
    )
    assert not any(map(is_stream_address, ["a.mp4", "C:/a.mp4", "./-", "tcp/a.png", b"-"]))
    assert get_stream_name("rtsp://a:pw@cam:554/../live?x=1") == "cam_554_live"
