"""Opening one connection to a stream, to the given address only."""

import errno
import ipaddress
import socket
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.client import HTTPException

import av
import av.logging
import numpy as np
from av.container import InputContainer

from faintspot.core.errors import FileError
from faintspot.io.addresses import StreamAddress, redact_address
from faintspot.io.demuxing import LogRecords
from faintspot.io.errors import describe_exception
from faintspot.io.raw import RawLayout
from faintspot.io.rtsp import request_description
from faintspot.io.video import COMMON_OPTIONS, CONTAINER_FORMATS

TIMEOUT = 5.0
"""Seconds without data after which a connection fails."""
_PROBE_MICROSECONDS = 200_000
_FORMAT_PROBE_SIZE = 2**15
_UDP_BUFFER_SIZE = 2**22
_TRANSPORTS = {
    "rtsp": "rtsp,tcp",
    "rtsps": "rtsps,tcp,tls",
    "http": "http,tcp",
    "https": "https,tcp,tls",
}
_STREAM_FORMATS = f"{CONTAINER_FORMATS},png_pipe,pgm_pipe,bmp_pipe,rawvideo"
_DEVICE_FORMATS = {"linux": "v4l2", "darwin": "avfoundation", "win32": "dshow"}
_TIMEOUT_CAUSE = "timed out: no video data arrived"
_REDIRECT_CAUSE = "redirects to another address, which is not followed: give that address"
_STATUS_CAUSES: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "authentication failed (401): check the user name and password",
    HTTPStatus.FORBIDDEN: "access is forbidden (403): check the user name and password",
    HTTPStatus.NOT_FOUND: "the server has no stream at this path (404)",
}
_STATUS_ERRORS: dict[type[Exception], int] = {
    av.error.HTTPUnauthorizedError: HTTPStatus.UNAUTHORIZED,
    av.error.HTTPForbiddenError: HTTPStatus.FORBIDDEN,
    av.error.HTTPNotFoundError: HTTPStatus.NOT_FOUND,
}


@contextmanager
def open_connection(
    address: StreamAddress, raw: RawLayout | None
) -> Iterator[tuple[InputContainer, LogRecords]]:
    """Yield the container and FFmpeg's log so far. Errors are redacted, with no chained cause."""
    # FFmpeg's log records can quote the address, so none may reach a logger.
    with (
        av.logging.Capture() as log,
        _call_redacted(partial(_open_container, address, raw), address, log) as container,
    ):
        yield container, log


def check_server(address: StreamAddress) -> None:
    """Raise `FileError` if an RTSP server refuses `address`. Other protocols are not contacted."""
    if address.protocol.startswith("rtsp"):
        _call_redacted(partial(_check_rtsp_status, address), address, [])


def _call_redacted[Result](
    connect: Callable[[], Result], address: StreamAddress, log: LogRecords
) -> Result:
    started = time.monotonic()
    try:
        return connect()
    except (av.FFmpegError, OSError, ValueError, HTTPException) as error:
        is_timeout = address.protocol != "pipe" and time.monotonic() - started >= TIMEOUT
        cause = _TIMEOUT_CAUSE if is_timeout else _describe_open_error(error, log)
    raise FileError(address.source, cause)


def _open_container(address: StreamAddress, raw: RawLayout | None) -> InputContainer:
    protocol = address.protocol
    options = {
        "protocol_whitelist": _TRANSPORTS.get(protocol, protocol),
        "format_whitelist": _STREAM_FORMATS,
        "analyzeduration": str(_PROBE_MICROSECONDS),
        "fpsprobesize": "0",
        "formatprobesize": str(_FORMAT_PROBE_SIZE),
    }
    format_name = None
    if protocol == "device":
        format_name, options = _DEVICE_FORMATS.get(sys.platform), {}
    elif protocol.startswith("rtsp"):
        _check_rtsp_status(address)
        # Over UDP, a server could name another host as the source.
        options |= {"format_whitelist": "rtsp", "rtsp_transport": "tcp"}
        options |= {"allowed_media_types": "video"}
    elif raw is not None:
        rows, columns = raw.shape
        format_name = "rawvideo"  # Bytes, which the caller views as `raw.dtype`.
        row_size = columns * np.dtype(raw.dtype).itemsize
        options |= {"video_size": f"{row_size}x{rows}", "pixel_format": "gray"}
    if protocol.startswith("http"):
        # The proxy overrides that of the environment, and FFmpeg ignores one that is not a URL.
        options |= {"max_redirects": "0", "http_proxy": "none"}
    elif protocol == "udp":
        options |= {"overrun_nonfatal": "1", "buffer_size": str(_UDP_BUFFER_SIZE)}
        options |= {"localaddr": address.host} if _is_local_interface(address.host) else {}
    if protocol in ("https", "rtsps") and (ca_file := ssl.get_default_verify_paths().cafile):
        options["ca_file"] = ca_file  # PyAV's wheels look in a path that only some systems have.
    timeout = None if protocol == "pipe" else (TIMEOUT, TIMEOUT)
    return av.open(address.url, "r", format_name, COMMON_OPTIONS, options, timeout=timeout)


def _check_rtsp_status(address: StreamAddress) -> None:
    status = request_description(address, TIMEOUT)
    if HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST:
        raise FileError(address.source, _REDIRECT_CAUSE)
    if status != HTTPStatus.OK:
        cause = _STATUS_CAUSES.get(status, f"the server answered with status {status}")
        raise FileError(address.source, cause)


def _is_local_interface(host: str) -> bool:
    """FFmpeg would listen on every interface, whichever the address names."""
    try:
        ip_address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
        family = socket.AF_INET6 if ip_address.version == 6 else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((host, 0))
    except OSError, ValueError:
        return False
    return not ip_address.is_multicast


def _describe_open_error(error: Exception, log: LogRecords) -> str:
    messages = " ".join(message for *_, message in log)
    if status := _STATUS_ERRORS.get(type(error)):
        return _STATUS_CAUSES[status]
    if isinstance(error, socket.gaierror) or "resolve hostname" in messages:
        return "the host name cannot be resolved"
    if "not on whitelist" in messages:
        return "is a playlist or another format that is not read"
    if "certificate" in f"{messages} {error}".lower():
        return "the server's TLS certificate cannot be verified"
    if isinstance(error, av.InvalidDataError | av.EOFError):
        return "sent no video in a known format"
    if isinstance(error, av.FFmpegError) and error.errno == errno.EIO and not messages:
        return f"closed the connection, or {_REDIRECT_CAUSE}"
    return f"cannot be opened ({redact_address(describe_exception(error))})"
