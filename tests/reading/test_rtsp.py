import shutil
import time
from itertools import islice, pairwise

import pytest

from faintspot import FileError, read_frames
from faintspot.io.addresses import parse_address
from faintspot.io.rtsp import request_description
from faintspot.io.streams import LiveStream
from reading.servers import HOST, TEST_TIMEOUT, RtspServer, publish_video, wait_until

PASSWORD = "s3cret#@!"
MEDIAMTX = shutil.which("mediamtx")
pytestmark = pytest.mark.skipif(MEDIAMTX is None, reason="mediamtx (conda-forge) is not on PATH")


@pytest.fixture
def camera(request, tmp_path):
    """Yield a running server, and the address of a stream that is published to it."""
    server = RtspServer(MEDIAMTX, tmp_path, PASSWORD, getattr(request, "param", "basic"))
    address = f"rtsp://viewer:{PASSWORD}@{HOST}:{server.port}/night"
    server.start()
    try:
        with publish_video(f"rtsp://{HOST}:{server.port}/night", "rtsp", rtsp_transport="tcp"):
            wait_until(lambda: request_description(parse_address(address), TEST_TIMEOUT) == 200)
            yield server, address
    finally:
        server.kill()


def test_stream_reconnects_after_server_restart_and_records_the_gap(camera, caplog):
    server, address = camera
    with LiveStream(address, duration=TEST_TIMEOUT) as stream:
        iterator = iter(stream)
        frames = list(islice(iterator, 15))
        server.kill()
        killed = time.monotonic()
        time.sleep(1)
        server.start()
        outage = time.monotonic() - killed
        while not stream.gaps or frames[-5].time < stream.gaps[-1].end:
            frames.append(next(iterator))
    gap = max(stream.gaps, key=lambda gap: gap.end - gap.start)
    assert gap.end - gap.start >= outage / 2
    assert not any(gap.start <= frame.time < gap.end for frame in frames)
    assert all(a.time < b.time and a.index < b.index for a, b in pairwise(frames))
    assert stream.start_clock.value.tzinfo is not None
    assert "reconnecting" in caplog.text
    assert "s3cret" not in f"{caplog.text} {frames[0].source} {stream!r} {stream.gaps}"


@pytest.mark.parametrize("camera", ["digest"], indirect=True)
def test_wrong_password_and_wrong_path_are_reported(camera):
    _, address = camera
    assert next(read_frames(address)).shape == (48, 64)
    with pytest.raises(FileError, match=r"viewer:\*\*\*@.*authentication failed"):
        next(read_frames(address.replace("s3cret", "wrong")))
    with pytest.raises(FileError, match="no stream at this path"):
        LiveStream(address + "2").check_server()
