"""Likelihoods that a detection continues a track, and the assignment that follows from them.

A detection continues a track either on its predicted path, or after a manoeuvre: a sharp turn, an
unregistered camera movement, or the first step of a new track. The velocity that a manoeuvre
implies is checked against later frames where those are available. All likelihoods are densities
per square pixel, and compete with the density of new tracks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.ops.assignment import Indices, assign_greedily, find_neighbours
from faintspot.ops.similarity import Points, convert_to_xy
from faintspot.tracking.kalman import GATE_SIGMAS, Floats, TrackTable

_SEARCH_SIGMAS = 6.0
_MANOEUVRE_PROBABILITY = 0.04
_MANOEUVRE_DECAY = 0.7
"""The factor on `_MANOEUVRE_PROBABILITY` for each frame that a track has missed."""
_JUMP_PROBABILITY = 0.03
"""That a strong track reappears anywhere within `max_speed`, as when the camera is re-aimed."""
_EXIT_FACTOR = 0.1
"""The factor on a manoeuvre's probability if the track is predicted outside the frame."""
_MATURE_HITS = 8
_SENSOR_FIXED_PROBABILITY = 0.2
_MISS_PROBABILITY = 0.25
_MIN_SUPPORT = 4.0
"""The likelihood ratio from later frames above which an implied velocity is adopted."""
_MIN_RELIABLE_QUALITY = 0.3
_MIN_CROWD_QUALITY = 0.75
_MAX_CROWD_WEIGHT = 0.85


class Measurements(NamedTuple):
    """The detections of one frame, one element each."""

    positions: Points
    sizes: Floats
    """Widths in pixels."""
    confidences: Floats
    """The probability that each is a target. A weak one must fit more closely."""
    appearances: Floats
    """Rows of descriptors in units of their typical change between frames; may have no columns."""

    def select(self, indices: Indices) -> Measurements:
        return Measurements._make(column[indices] for column in self)


class LaterFrame(NamedTuple):
    """The detections of a later frame, in the coordinates of the current one."""

    elapsed: float
    positions: Points
    confidences: Floats


class AssociationContext(NamedTuple):
    variances: Floats
    """The measurement variance of each detection."""
    birth_densities: Floats
    area: float
    max_speed: float
    later_frames: Sequence[LaterFrame]


class Associations(NamedTuple):
    """Pairs of a track and a detection."""

    tracks: Indices
    detections: Indices
    likelihoods: Floats
    is_manoeuvre: NDArray[np.bool_]
    is_supported: NDArray[np.bool_]
    """Whether later frames confirm the velocity that a manoeuvre implies."""

    def select(self, indices: NDArray[np.intp] | NDArray[np.bool_]) -> Associations:
        return Associations._make(column[indices] for column in self)


def associate(
    tracks: TrackTable, measurements: Measurements, context: AssociationContext
) -> Associations:
    """Return one-to-one pairs. Reliable tracks first take the detections inside their gates."""
    predicted, is_in_gate = _pair_by_prediction(tracks, measurements, context)
    quality = tracks["quality"][predicted.tracks]
    is_reliable = is_in_gate & (tracks["hits"][predicted.tracks] > 2)
    is_reliable &= quality > _MIN_RELIABLE_QUALITY
    is_reliable &= measurements.confidences[predicted.detections] > quality / 2
    first = _assign(predicted.select(is_reliable), tracks, measurements, context)
    is_free_track = np.ones(len(tracks), bool)
    is_free_detection = np.ones(len(measurements.positions), bool)
    is_free_track[first.tracks] = is_free_detection[first.detections] = False
    if not (is_free_track.any() and is_free_detection.any()):
        return first
    is_free = is_free_track[predicted.tracks] & is_free_detection[predicted.detections]
    free = np.flatnonzero(is_free_track), np.flatnonzero(is_free_detection)
    manoeuvres = _pair_by_manoeuvre(tracks, measurements, context, *free)
    rest = _concatenate(predicted.select(is_free), manoeuvres)
    return _concatenate(first, _assign(rest, tracks, measurements, context))


def _concatenate(*parts: Associations) -> Associations:
    return Associations._make(map(np.concatenate, zip(*parts, strict=True)))


def _find_pairs(queries: Points, points: Points, radii: Floats) -> tuple[Indices, Indices]:
    return find_neighbours(convert_to_xy(queries), convert_to_xy(points), radii)


def _get_student_density(distances: Floats, variances: Floats) -> Floats:
    """Return the density of a bivariate Student distribution with 4 degrees of freedom."""
    return (1 + distances**2 / (4 * variances)) ** -3 / (2 * np.pi * variances)


def _pair_by_prediction(
    tracks: TrackTable, measurements: Measurements, context: AssociationContext
) -> tuple[Associations, NDArray[np.bool_]]:
    moving = np.flatnonzero(tracks["hits"] > 1)
    centres, variances = tracks["position"][moving], tracks["position_variance"][moving]
    radii = _SEARCH_SIGMAS * np.sqrt(variances + (0.8 + 0.06 * tracks["size"][moving]) ** 2)
    query, detection = _find_pairs(
        centres, measurements.positions, radii.clip(0, context.max_speed)
    )
    distances = np.abs(measurements.positions[detection] - centres[query])
    variances = variances[query] + context.variances[detection]
    no = np.zeros(len(query), bool)
    pairs = Associations(
        moving[query], detection, _get_student_density(distances, variances), no, no
    )
    return pairs, distances**2 < GATE_SIGMAS**2 * variances


def _pair_by_manoeuvre(
    tracks: TrackTable,
    measurements: Measurements,
    context: AssociationContext,
    free_tracks: Indices,
    free_detections: Indices,
) -> Associations:
    free, positions = tracks[free_tracks], measurements.positions[free_detections]
    quality, elapsed, is_new = free["quality"], free["unseen_time"], free["hits"] == 1
    scales = np.where(is_new, 2 + 6 * quality**2, 3 + np.abs(free["velocity"])) * np.sqrt(elapsed)
    max_distances = context.max_speed * np.clip(elapsed, 1, 3) * np.minimum(2 * quality, 1) ** 3
    camera_shifts = np.abs(free["sensor_position"] - free["last_position"])
    radii = np.maximum(max_distances + 3 * scales, camera_shifts + 2)
    query, point = _find_pairs(free["last_position"], positions, radii)
    detection, steps = free_detections[point], positions[point] - free["last_position"][query]
    priors = np.where(is_new, 1, _MANOEUVRE_PROBABILITY * _MANOEUVRE_DECAY ** (free["missed"] - 1))
    priors *= np.where(free["is_outside"], _EXIT_FACTOR, 1)
    can_jump = (free["hits"] >= _MATURE_HITS) & (free["missed"] == 1) & ~free["is_outside"]
    jump_densities = can_jump * quality**4 * _JUMP_PROBABILITY / (np.pi * context.max_speed**2)
    cauchy = scales[query] / (2 * np.pi * (np.abs(steps) ** 2 + scales[query] ** 2) ** 1.5)
    support = _get_support(positions[point], steps / elapsed[query], context)
    flow = _get_flow_density(tracks, steps, elapsed[query], cauchy)
    # A manoeuvre needs no support, and support is discounted since it may be a new target's.
    manoeuvre = cauchy * np.minimum(support, 10 * np.sqrt(support)).clip(1)
    likelihoods = priors[query] * np.where(is_new[query], flow * support, manoeuvre)
    likelihoods += jump_densities[query]
    sensor_distances = np.abs(positions[point] - free["sensor_position"][query])
    fixed = _get_student_density(sensor_distances, 3 * context.variances[detection])
    likelihoods += _SENSOR_FIXED_PROBABILITY * fixed * (camera_shifts[query] > 1)
    yes = np.ones(len(query), bool)
    return Associations(free_tracks[query], detection, likelihoods, yes, support > _MIN_SUPPORT)


def _get_flow_density(
    tracks: TrackTable, steps: Points, elapsed: Floats, default: Floats
) -> Floats:
    """Return the density of a new track's first step. In a crowd, it resembles the others'."""
    is_reliable = (tracks["hits"] > 3) & (tracks["quality"] > _MIN_CROWD_QUALITY)
    velocities = tracks["velocity"][is_reliable & (tracks["missed"] == 1)]
    if len(velocities) < 2:
        return default
    mean, count = velocities.mean(), len(velocities)
    variance = velocities.var() / 2 + 1 + (0.3 * abs(mean)) ** 2 / count
    crowd = _get_student_density(np.abs(steps - elapsed * mean), elapsed**2 * variance)
    weight = _MAX_CROWD_WEIGHT * count / (count + 2)
    return weight * crowd + (1 - weight) * default


def _get_support(positions: Points, velocities: Points, context: AssociationContext) -> Floats:
    """Return the likelihood ratio that the later frames give to each extrapolated path."""
    support = np.ones(len(positions))
    for later in context.later_frames:
        centres = positions + later.elapsed * velocities
        sigmas = 0.6 + later.elapsed * 0.6 + later.elapsed**1.5 * 0.05 * np.abs(velocities)
        query, point = _find_pairs(centres, later.positions, GATE_SIGMAS * sigmas)
        distances = np.abs(later.positions[point] - centres[query])
        densities = later.confidences[point] * _get_student_density(distances, sigmas[query] ** 2)
        best = np.zeros(len(positions))
        np.maximum.at(best, query, densities)
        # Targets cluster, so their density near a target is several times the mean.
        clutter_density = 4 * (later.confidences.sum() + 2) / context.area
        support *= _MISS_PROBABILITY + (1 - _MISS_PROBABILITY) * best / clutter_density
    return support


def _assign(
    pairs: Associations, tracks: TrackTable, measurements: Measurements, context: AssociationContext
) -> Associations:
    """Accept pairs in order of likelihood, if that exceeds the density of new tracks."""
    track, detection = pairs.tracks, pairs.detections
    changes = np.abs(measurements.appearances[detection] - tracks["appearance"][track])
    cost = np.log1p(changes**2 / 2).sum(axis=1)
    cost += np.abs(np.log(measurements.sizes[detection] / tracks["size"][track]))
    likelihoods = pairs.likelihoods * np.exp(-cost) * np.sqrt(tracks["quality"][track])
    steps = np.abs(measurements.positions[detection] - tracks["last_position"][track])
    noise = GATE_SIGMAS * np.sqrt(context.variances[detection])
    is_possible = steps <= context.max_speed * tracks["unseen_time"][track].clip(1) + noise
    valid = np.flatnonzero(is_possible & (likelihoods > context.birth_densities[detection]))
    maturity = np.minimum(tracks["hits"] + 2, _MATURE_HITS) * tracks["quality"]
    weights = likelihoods * measurements.confidences[detection] * maturity[track]
    order = valid[np.argsort(-weights[valid], kind="stable")]
    accepted = assign_greedily(track[order], detection[order])
    assigned = np.full(len(tracks), -1)
    assigned[list(accepted)] = list(accepted.values())
    order = order[assigned[track[order]] == detection[order]]
    # A pair can occur once for each hypothesis; the first is the likeliest.
    order = order[np.unique(track[order], return_index=True)[1]]
    return pairs._replace(likelihoods=likelihoods).select(order)
