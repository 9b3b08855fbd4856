"""Writing FLIR's FFF container."""

import struct


def build_fff(stored, shape, byte_order=">", record_order="<", capture_time=None):
    """Return a container with the raw record `stored`. `capture_time` is in epoch seconds."""
    raw_record = struct.pack(record_order + "HHH26x", 2, *shape[::-1]) + stored
    camera_record = b""
    if capture_time is not None:
        seconds, milliseconds = divmod(round(capture_time * 1000), 1000)
        camera_record = struct.pack(record_order + "H898xIIh", 2, seconds, milliseconds, -120)
    header = b"FFF\0" + bytes(16) + struct.pack(byte_order + "III32x", 100, 64, 2)
    entries = (32, 128, len(camera_record), 1, 128 + len(camera_record), len(raw_record))
    return header + struct.pack(byte_order + 2 * "H10xII12x", *entries) + camera_record + raw_record
