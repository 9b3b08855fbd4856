"""Parsing stream addresses, and removing passwords from text."""

import re
import sys
from dataclasses import dataclass, field
from os import PathLike, fspath
from urllib.parse import quote, unquote, urlsplit

from faintspot.core.errors import UsageError

STDIN_ADDRESS = "-"
DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443, "tcp": None, "udp": None}
_REDACTED = "***"
# `Path` collapses the two slashes of an address into one.
_SCHEME = rf"(?:[a-z][a-z0-9+]+://|(?:{'|'.join(DEFAULT_PORTS)}):/)"
_URL_START = re.compile(_SCHEME, re.IGNORECASE)
_URL_IN_TEXT = re.compile(rf"(?<![a-z0-9+]){_SCHEME}\S+", re.IGNORECASE)
_DEVICE = re.compile(r"/dev/(?:video\d+|v4l/.+)|camera:(?P<name>.+)")
_SECRET_PARAMETER = re.compile(
    r"(?i)([?&;/_][a-z.-]*(?:pass(?:word|wd|phrase)?|pwd?|psw|pas|secret|token|key|auth|"
    r"sig(?:nature)?|credentials?)=)(?:(?!&\w+=|: ).)*"
)


@dataclass(frozen=True)
class StreamAddress:
    """A validated address. Its `repr` has no password."""

    protocol: str
    """A key of `DEFAULT_PORTS`, "pipe" or "device"."""
    source: str
    """The address as given, redacted."""
    url: str = field(repr=False)
    """What FFmpeg opens, with percent-encoded credentials."""
    host: str = ""
    port: int = 0


def is_stream_address(source: object) -> bool:
    """Return whether `source` is a URL, "-" for stdin, or a camera device."""
    if not isinstance(source, str | PathLike):
        return False
    text = fspath(source)
    return text == STDIN_ADDRESS or bool(_URL_START.match(text) or _DEVICE.fullmatch(text))


def redact_address(text: str) -> str:
    """Return `text` with the password and secret parameters of each URL replaced by "***"."""
    if _URL_START.match(text):  # A URL on its own may have spaces in its password.
        text = _redact_url(text)
    return _URL_IN_TEXT.sub(lambda url: _redact_url(url[0]), text)


def get_stream_name(address: str | PathLike[str]) -> str:
    """Return a file stem for the outputs of a stream: its host and path, without credentials."""
    source = redact_address(fspath(address))
    if source == STDIN_ADDRESS:
        return "stdin"
    location = _split_url(source)[2] if _URL_START.match(source) else source.removeprefix("/dev/")
    return "_".join(re.findall(r"[^\W_]+", location.partition("?")[0]))[:80] or "stream"


def parse_address(address: str | PathLike[str]) -> StreamAddress:
    """Validate `address`, and percent-encode its credentials."""
    text = fspath(address)
    if text == STDIN_ADDRESS:
        return StreamAddress("pipe", text, "pipe:0")
    if device := _DEVICE.fullmatch(text):
        return StreamAddress("device", text, _get_device_name(device["name"] or text))
    source = redact_address(text)
    prefix, credentials, location = _split_url(text)
    protocol = prefix.partition(":")[0].lower()
    if protocol not in DEFAULT_PORTS:
        raise UsageError(f"{source}: the protocol must be one of {', '.join(DEFAULT_PORTS)}")
    if re.match(r"[^:]*/|[^:]*:\d+/|.*@.*/", credentials):
        raise UsageError(
            f"{source}: the host is ambiguous; write @ as %40 in a path, and / as %2F in a password"
        )
    host, port = _parse_host(location, DEFAULT_PORTS[protocol])
    if not port or not (host or protocol == "udp"):
        raise UsageError(f"{source}: expected {protocol}://HOST:PORT, with a port from 1 to 65535")
    encoded = ":".join(quote(unquote(part), safe="") for part in credentials.split(":", 1))
    url = f"{protocol}://{encoded}@{location}" if encoded else f"{protocol}://{location}"
    return StreamAddress(protocol, source, url, host, port)


def _parse_host(location: str, default_port: int | None) -> tuple[str, int | None]:
    try:
        parts = urlsplit(f"//{location}")
        return parts.hostname or "", default_port if parts.port is None else parts.port
    except ValueError:  # Its message can quote a password.
        return "", None


def _get_device_name(name: str) -> str:
    if sys.platform == "win32":
        return f"video={name}"
    return f"/dev/video{name}" if sys.platform == "linux" and name.isdecimal() else name


def _split_url(url: str) -> tuple[str, str, str]:
    """Return "scheme://", the credentials and the rest. Passwords may have #, ?, / and @."""
    start = match.end() if (match := _URL_START.match(url)) else 0
    secret = _SECRET_PARAMETER.search(url, max(url.find("@"), start))
    at = url.rfind("@", start, secret.start() if secret else len(url))
    if at >= 0 and "/" in url[start:at] and _SECRET_PARAMETER.search(url, start, at):
        at = -1  # The @ is in the value of a parameter.
    return url[:start], url[start : max(at, start)], url[max(at + 1, start) :]


def _redact_url(url: str) -> str:
    prefix, credentials, location = _split_url(url)
    user, separator, password = credentials.partition(":")
    if password:
        for copy in {password, unquote(password), quote(unquote(password), safe="")}:
            location = re.sub(rf"(?<==){re.escape(copy)}(?![^\W_])", _REDACTED, location)
    location = _SECRET_PARAMETER.sub(rf"\1{_REDACTED}", location)
    if not credentials:  # In "user:password/path" the host is missing.
        return prefix + re.sub(
            r"^([^/:\[]*:)(?!\d+(?:[/?:]|$))[^/\s]+", rf"\1{_REDACTED}", location
        )
    return f"{prefix}{user}{separator}{_REDACTED if separator else ''}@{location}"
