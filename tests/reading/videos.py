"""Encoding test videos."""

from fractions import Fraction

import av

CODEC_OPTIONS = {"libx265": {"x265-params": "log-level=none:pools=none:frame-threads=1"}}
TIME_BASE = Fraction(1, 90_000)


def write_video(
    path,
    frames,
    codec="libx264",
    pixel_format=None,
    *,
    container_format=None,
    container_options=None,
    options=None,
    times=None,
    metadata=None,
    first_field=None,
):
    """Encode `frames` at 25 frames per second, or at `times` in seconds, and return `path`."""
    with av.open(path, "w", container_format, container_options=container_options) as container:
        container.metadata.update(metadata or {})
        stream = container.add_stream(codec, 25, CODEC_OPTIONS.get(codec, {}) | (options or {}))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        default_format = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.pix_fmt = pixel_format or default_format
        stream.codec_context.thread_count = 1
        if times is not None:
            stream.codec_context.time_base = TIME_BASE
        for index, pixels in enumerate(frames):
            given = "rgb24" if pixels.ndim == 3 else "gray" if pixels.itemsize == 1 else "gray16le"
            frame = av.VideoFrame.from_ndarray(pixels, format=given)
            if times is not None:
                frame.pts, frame.time_base = round(times[index] / TIME_BASE), TIME_BASE
            if first_field is not None:
                frame = set_field_order(frame, first_field)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def set_field_order(frame, first_row):
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=TIME_BASE
    )
    setfield = graph.add("setfield", "bff" if first_row else "tff")
    graph.link_nodes(source, setfield, graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull()
