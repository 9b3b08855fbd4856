"""Encoding and decoding frames in memory, to give them a real codec's artefacts."""

import io
from collections.abc import Iterator, Mapping, Sequence

import av
import numpy as np
from numpy.typing import NDArray


def compress_images(
    images: Sequence[NDArray[np.uint8]], codec: str, options: Mapping[str, str]
) -> Iterator[NDArray[np.uint8]]:
    """Yield `images` as decoded from a video that FFmpeg's `codec` wrote with `options`."""
    (rows, columns), file = images[0].shape, io.BytesIO()
    with av.open(file, "w", "mp4") as video:
        stream = video.add_stream(codec, 30, {"threads": "1", **options})
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        context.height, context.width = rows + rows % 2, columns + columns % 2
        for image in images:
            padded = np.pad(image, ((0, rows % 2), (0, columns % 2)), "edge")
            video.mux(stream.encode(av.VideoFrame.from_ndarray(padded, "gray")))
        video.mux(stream.encode())
    file.seek(0)
    with av.open(file, "r") as video:
        for frame in video.decode(video=0):
            yield np.asarray(frame.to_ndarray(format="gray")[:rows, :columns], np.uint8)
