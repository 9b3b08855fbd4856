"""The picture counters in H.264, HEVC and MPEG-2 headers, whose gaps show that frames are missing.

A bare stream or a program stream has no other record of that, and FFmpeg does not report it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_START_CODE = re.compile(rb"\0\0\x01")
_MAX_HEADER_SIZE = 512
_H264_SLICE, _H264_IDR, _H264_SPS = 1, 5, 7
_H264_HIGH_PROFILES = {100, 110, 122, 244, 44, 83, 86, 118, 128, 138, 139, 134, 135}
_HEVC_BLA, _HEVC_IDR, _HEVC_CRA, _HEVC_SPS, _HEVC_PPS = (16, 17, 18), (19, 20), 21, 33, 34
_HEVC_PROFILE_BITS, _HEVC_LEVEL_BITS = 88, 8
_MPEG_PICTURE, _MPEG_GROUP, _MPEG_COUNTER_BITS = 0x00, 0xB8, 10


class PictureOrder(NamedTuple):
    """`position` increases by a constant step in display order, or is None if it is unknown."""

    position: int | None = None
    follows_loss: bool = False


class _BitReader:
    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\0\0\3", b"\0\0")
        self._value, self._remaining = int.from_bytes(data), 8 * len(data)

    def read_bits(self, count: int) -> int:
        """Raise `ValueError` past the end."""
        self._remaining -= count
        return self._value >> self._remaining & (1 << count) - 1

    def read_golomb(self) -> int:
        zero_count = self._remaining - (self._value & (1 << self._remaining) - 1).bit_length()
        return self.read_bits(2 * zero_count + 1) - 1

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.read_golomb()


class OrderParser:
    """Reads the packets of one stream in decoding order. Another `codec` gives no position."""

    def __init__(self, codec: str) -> None:
        parsers = {"h264": self._parse_h264, "hevc": self._parse_hevc}
        self._parse_unit = (
            self._parse_mpeg if codec in ("mpeg1video", "mpeg2video") else parsers.get(codec)
        )
        self._counter_bits = self._number_bits = self._extra_bits = self._output_flag_bits = 0
        self._has_fields = False
        self._counter: int | None = None
        self._reference_number: int | None = None
        self._position = self._period_start = self._max_position = 0

    def parse_packet(self, data: bytes) -> PictureOrder:
        """Return the order of the first picture in `data`."""
        with suppress(ValueError, IndexError):  # The decoder reports a damaged header.
            for unit in _split_units(data) if self._parse_unit else ():
                if self._parse_unit and (order := self._parse_unit(unit)) is not None:
                    return order
        return PictureOrder()

    def _advance(self, counter: int, bit_count: int, is_reset: bool) -> int | None:
        """Unwrap `counter`. After a reset, positions continue from the highest so far."""
        if is_reset or self._counter is None:
            self._position = self._period_start = self._max_position + 1
        else:
            half = 1 << bit_count - 1
            self._position += (counter - self._counter + half) % (2 * half) - half
        self._counter, self._max_position = counter, max(self._max_position, self._position)
        return self._position if self._position >= self._period_start else None

    def _parse_mpeg(self, unit: bytes) -> PictureOrder | None:
        if unit[0] == _MPEG_GROUP:
            self._advance(0, _MPEG_COUNTER_BITS, is_reset=True)
        if unit[0] != _MPEG_PICTURE:
            return None
        counter = int.from_bytes(unit[1:3]) >> 16 - _MPEG_COUNTER_BITS
        return PictureOrder(self._advance(counter, _MPEG_COUNTER_BITS, is_reset=False))

    def _parse_h264(self, unit: bytes) -> PictureOrder | None:
        unit_type = unit[0] & 0x1F
        if unit_type == _H264_SPS:
            self._parse_h264_parameters(_BitReader(unit[1:]))
        if unit_type not in (_H264_SLICE, _H264_IDR):
            return None
        if not self._number_bits:
            return PictureOrder()
        bits, is_idr = _BitReader(unit[1:32]), unit_type == _H264_IDR
        bits.skip_golombs(3)
        number, previous = bits.read_bits(self._number_bits), self._reference_number
        step = 0 if is_idr or previous is None else (number - previous) % (1 << self._number_bits)
        missing_count, is_reference = max(step - 1, 0), bool(unit[0] & 0x60)
        self._reference_number = number if is_reference else number - 1
        is_field = self._has_fields and bits.read_bits(1)
        bits.read_bits(int(is_field))
        bits.skip_golombs(is_idr)
        if self._counter_bits:
            position = self._advance(bits.read_bits(self._counter_bits), self._counter_bits, is_idr)
            return PictureOrder(position, bool(missing_count))
        # Without a counter of their own, pictures are shown in decoding order.
        self._position += 1 + missing_count
        return PictureOrder(None if is_field else self._position, bool(missing_count))

    def _parse_h264_parameters(self, bits: _BitReader) -> None:
        self._number_bits = 0
        profile = bits.read_bits(24) >> 16
        bits.skip_golombs(1)
        if profile in _H264_HIGH_PROFILES:
            is_444 = bits.read_golomb() == 3
            if is_444 and bits.read_bits(1):
                return
            bits.skip_golombs(2)
            for index in range((12 if is_444 else 8) * (bits.read_bits(2) & 1)):
                _skip_scaling_list(bits, (16 if index < 6 else 64) * bits.read_bits(1))
        number_bits, order_type = bits.read_golomb() + 4, bits.read_golomb()
        self._counter_bits = bits.read_golomb() + 4 if order_type == 0 else 0
        bits.skip_golombs(1)
        allows_gaps = bits.read_bits(1)
        bits.skip_golombs(2)
        self._has_fields = not bits.read_bits(1)
        if order_type != 1 and not allows_gaps and max(number_bits, self._counter_bits) <= 16:
            self._number_bits = number_bits

    def _parse_hevc(self, unit: bytes) -> PictureOrder | None:
        unit_type, bits = unit[0] >> 1, _BitReader(unit[2:])
        if unit_type == _HEVC_SPS:
            self._parse_hevc_parameters(bits)
        elif unit_type == _HEVC_PPS:
            bits.skip_golombs(2)
            self._output_flag_bits, self._extra_bits = bits.read_bits(2) & 1, bits.read_bits(3)
        if unit_type > _HEVC_CRA:
            return None
        if not (self._counter_bits and bits.read_bits(1)):
            return PictureOrder()
        bits.read_bits(unit_type >= _HEVC_BLA[0])
        bits.skip_golombs(1)
        bits.read_bits(self._extra_bits)
        bits.skip_golombs(1)
        bits.read_bits(self._output_flag_bits)
        counter = 0 if unit_type in _HEVC_IDR else bits.read_bits(self._counter_bits)
        is_reset = unit_type in _HEVC_IDR + _HEVC_BLA
        return PictureOrder(self._advance(counter, self._counter_bits, is_reset))

    def _parse_hevc_parameters(self, bits: _BitReader) -> None:
        self._counter_bits = 0
        layer_count = bits.read_bits(8) >> 1 & 7
        bits.read_bits(_HEVC_PROFILE_BITS + _HEVC_LEVEL_BITS)
        for flags in [bits.read_bits(2) for _ in range(8 * bool(layer_count))][:layer_count]:
            bits.read_bits(_HEVC_PROFILE_BITS * (flags >> 1) + _HEVC_LEVEL_BITS * (flags & 1))
        bits.skip_golombs(1)
        if bits.read_golomb() == 3 and bits.read_bits(1):
            return
        bits.skip_golombs(2)
        bits.skip_golombs(4 * bits.read_bits(1) + 2)
        self._counter_bits = min(bits.read_golomb() + 4, 16)


def _split_units(data: bytes) -> Iterator[bytes]:
    return (data[m.end() : m.end() + _MAX_HEADER_SIZE] for m in _START_CODE.finditer(data))


def _skip_scaling_list(bits: _BitReader, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.read_golomb()
        if not (scale := (scale + (code + 1) // 2 * (1 if code % 2 else -1)) % 256):
            return
