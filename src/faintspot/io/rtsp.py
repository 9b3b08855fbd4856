"""Checking an RTSP address before FFmpeg opens it, because FFmpeg always follows redirects."""

import base64
import http.client
import socket
import ssl
import urllib.request
from io import BufferedIOBase
from urllib.parse import unquote, urlsplit

from faintspot.core.errors import FileError
from faintspot.io.addresses import StreamAddress

_MAX_LINE_SIZE = 4096
_MAX_BODY_SIZE = 2**20


def request_description(address: StreamAddress, timeout: float) -> int:
    """Send OPTIONS and DESCRIBE as FFmpeg will, and return the deciding status code.

    Raises `OSError` if the server cannot be reached or sends nothing for `timeout` seconds.
    """
    parts = urlsplit(address.url)
    path = address.url.partition(parts.netloc)[2]
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
    credentials = unquote(parts.username or ""), unquote(parts.password or "")
    challenges: list[str] = []
    for method in ("OPTIONS", "DESCRIBE"):
        # Servers close the connection after a 401, or tie its nonce to the connection.
        with _open_socket(address, timeout) as connection, connection.makefile("rwb") as file:
            status, challenges = _send_request(file, address, f"{method} {url}", 1, "")
            if status == http.HTTPStatus.UNAUTHORIZED and any(credentials):
                header = _build_authorization(challenges, method, url, *credentials)
                try:
                    status, _ = _send_request(file, address, f"{method} {url}", 2, header)
                except ConnectionError:
                    with (
                        _open_socket(address, timeout) as retry,
                        retry.makefile("rwb") as retry_file,
                    ):
                        status, _ = _send_request(retry_file, address, f"{method} {url}", 2, header)
        if status != http.HTTPStatus.OK:
            break
    return status


def _open_socket(address: StreamAddress, timeout: float) -> socket.socket:
    connection = socket.create_connection((address.host, address.port), timeout)
    if address.protocol == "rtsps":
        return ssl.create_default_context().wrap_socket(connection, server_hostname=address.host)
    return connection


def _send_request(
    file: BufferedIOBase, address: StreamAddress, request: str, sequence_number: int, header: str
) -> tuple[int, list[str]]:
    """Return the response's status code and its authentication challenges."""
    headers = f"CSeq: {sequence_number}\r\nAccept: application/sdp\r\n{header}"
    file.write(f"{request} RTSP/1.0\r\n{headers}\r\n".encode())
    file.flush()
    if not (status_line := file.readline(_MAX_LINE_SIZE)):
        raise ConnectionResetError(0, "the server closed the connection")
    version, status, *_ = *status_line.split(), b"", b""
    if not version.startswith(b"RTSP/") or not status.isdigit():
        raise FileError(address.source, "is not an RTSP server")
    response = http.client.parse_headers(file)
    file.read(min(int(response.get("Content-Length", 0)), _MAX_BODY_SIZE))
    return int(status), response.get_all("WWW-Authenticate", [])


def _build_authorization(
    challenges: list[str], method: str, url: str, user: str, password: str
) -> str:
    """Return the Authorization header line for the first challenge that urllib can answer."""
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    passwords.add_password(None, url, user, password)
    request = urllib.request.Request(url, method=method)
    request.selector = url
    for scheme, _, parameters in (challenge.partition(" ") for challenge in challenges):
        if scheme.lower() == "digest":
            fields = urllib.request.parse_keqv_list(urllib.request.parse_http_list(parameters))
            if fields.get("algorithm", "MD5") in ("MD5", "SHA-256"):
                handler = urllib.request.HTTPDigestAuthHandler(passwords)
                return f"Authorization: Digest {handler.get_authorization(request, fields)}\r\n"
    return f"Authorization: Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}\r\n"
