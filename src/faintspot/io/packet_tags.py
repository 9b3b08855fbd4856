"""Tagging video packets with the damage that their frames inherit."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import av

from faintspot.io.demuxing import Demuxer
from faintspot.io.picture_order import OrderParser, PictureOrder

_PROBE_WINDOW = 250
"""The packets that FFmpeg can read, and log errors for, while it opens a file."""


@dataclass
class _GroupOfPictures:
    """A keyframe and the frames that depend on it. Damage propagates to the end of the group."""

    first_damaged: float = math.inf


class PacketTag(NamedTuple):
    """Travels through the decoder from a packet to its frame."""

    number: int
    group: _GroupOfPictures
    position: int | None = None
    """Its `PictureOrder.position`."""

    @property
    def is_damaged(self) -> bool:
        return self.number >= self.group.first_damaged

    def mark_damaged(self, earlier_count: int = 0) -> None:
        """Mark this packet, the later ones of its group, and `earlier_count` before it."""
        self.group.first_damaged = min(self.group.first_damaged, self.number - earlier_count)


class PacketTagger:
    """Iterates over the packets from the first keyframe on, each with its tag as `opaque`.

    Attributes
    ----------
    tag : PacketTag
        That of the latest packet.
    last_loss : float
        The number of the latest packet near which data is missing.
    pending_timestamps : dict
        The presentation timestamps of recent packets, by number. The decoder removes entries.
    """

    def __init__(
        self,
        demuxer: Demuxer,
        is_transport_stream: bool,
        first_number: int = 0,
        parser: OrderParser | None = None,
    ) -> None:
        self._demuxer, self._is_transport_stream = demuxer, is_transport_stream
        self._previous_group = self._group = _GroupOfPictures()
        self._keyframe_timestamp, self._parser = 0, parser
        self._continuity_errors: deque[int] = deque(maxlen=2)
        self.tag = PacketTag(first_number - 1, self._group)
        self.last_loss = _PROBE_WINDOW if demuxer.loss_message else -math.inf
        self.pending_timestamps: dict[int, int] = {}

    def __iter__(self) -> Iterator[av.Packet[Any]]:
        for packet, follows_loss in self._demuxer:
            if self.tag.number < 0 and not packet.is_keyframe:
                continue  # A clip that was cut from a stream begins with undecodable frames.
            previous = self.tag
            order = self._parser.parse_packet(bytes(packet)) if self._parser else PictureOrder()
            group = self._select_group(packet)
            packet.opaque = self.tag = PacketTag(previous.number + 1, group, order.position)
            self._record_damage(packet, follows_loss or order.follows_loss, previous)
            if packet.is_corrupt and not self._is_transport_stream:
                self._demuxer.loss_message = "its last frame is incomplete"
                continue
            if packet.pts is not None and not packet.is_discard:
                self.pending_timestamps[self.tag.number] = packet.pts
            self.pending_timestamps.pop(self.tag.number - _PROBE_WINDOW, None)
            yield packet
        if self._demuxer.truncation or self._demuxer.is_end_missing:
            self.last_loss = max(self.last_loss, self.tag.number)
            if self._is_transport_stream:
                self.tag.mark_damaged()

    def _select_group(self, packet: av.Packet[Any]) -> _GroupOfPictures:
        if packet.is_keyframe:
            self._previous_group, self._group = self._group, _GroupOfPictures()
            self._keyframe_timestamp = packet.pts or 0
        # In an open group, the frames shown before the keyframe depend on the previous group.
        is_leading = packet.pts is not None and packet.pts < self._keyframe_timestamp
        return self._previous_group if is_leading else self._group

    def _record_damage(
        self, packet: av.Packet[Any], follows_loss: bool, previous: PacketTag
    ) -> None:
        number = self.tag.number
        if follows_loss or packet.is_corrupt:
            self.last_loss = max(self.last_loss, number)
        if packet.is_corrupt and self._is_transport_stream:
            self._continuity_errors.append(number)
        # FFmpeg flags a continuity error one packet early. Joined segments have one too, after
        # which the next segment's keyframe follows. Skipped data usually begins inside a packet.
        if follows_loss or (number - 2 in self._continuity_errors and not packet.is_keyframe):
            previous.mark_damaged()
            if not packet.is_keyframe:
                self.tag.mark_damaged()
