"""The frame counter in the data packets of an ASF (WMV) file, which FFmpeg does not expose."""

import io
from contextlib import suppress
from pathlib import Path

_FIELD_SIZES = 0, 1, 2, 4
_MAX_PACKET_SIZE = 2**16
_TIMING_SIZE = 6
_COUNTER_RANGE = 256


def has_counter_gap(path: Path, stream_id: int, *frames: tuple[int, int]) -> bool:
    """Return whether data is missing between two `frames`, each a packet's offset and a size."""
    with suppress(OSError), path.open("rb") as file:
        numbers = []
        for position, size in frames:
            file.seek(position)
            if not any((data := file.read(_MAX_PACKET_SIZE))[:_TIMING_SIZE]):
                return True  # FFmpeg skips zeroed packets, and gives the offset of the first.
            numbers.append(_find_object_number(io.BytesIO(data), stream_id, size))
        previous, current = numbers
        if previous is not None and current is not None:
            return (current - previous) % _COUNTER_RANGE > 1
    return False


def _find_object_number(packet: io.BytesIO, stream_id: int, size: int) -> int | None:
    """Return the number of the frame of `size` bytes that starts in `packet`."""

    def read_field(flags: int, shift: int) -> int:
        return int.from_bytes(packet.read(_FIELD_SIZES[flags >> shift & 3]), "little")

    with suppress(ValueError):
        (layout,) = packet.read(1)
        if layout & 0x80:  # Error correction data precedes the layout.
            *_, layout = packet.read((layout & 0x0F) + 1)
        (properties,) = packet.read(1)
        for shift in (5, 1, 3):  # The packet's length, sequence number and padding.
            read_field(layout, shift)
        packet.read(_TIMING_SIZE)
        (payloads,) = packet.read(1) if layout & 1 else [1]
        for _ in range(payloads & 0x3F):
            (stream,) = packet.read(1)
            number, offset = read_field(properties, 4), read_field(properties, 2)
            object_size = int.from_bytes(packet.read(read_field(properties, 0))[:4], "little")
            if (stream & 0x7F, offset, object_size) == (stream_id, 0, size):
                return number
            packet.read(read_field(payloads, 6))
    return None
