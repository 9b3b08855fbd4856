// The changes that a user can make to a review. Each is one undoable step of the store.

const MISSED_BOX_SIZE = 3;

/** Build a record from `rows` of `[path, frame, x, y, left, top, width, height]`. */
function createAnnotation(type, rows, properties = {}) {
  const sources = [...new Set(rows.map(([path]) => path))];
  const [path, ...location] = rows[0].slice(0, 4);
  // Several passes can be identical, and tracks of different runs can start at the same point.
  const identity =
    type === "pass" ? [properties.serial] : type === "track" ? rows.at(-1).slice(1, 4) : [];
  return {
    ...properties,
    key: createKey(path, type, ...location, ...identity),
    type,
    sources,
    rows: rows.map(([source, ...values]) => [sources.indexOf(source), ...values]),
  };
}

function formatLocation(runFrame, ...values) {
  const input = findInput(runFrame);
  return [input.path, runFrame - input.start, ...values];
}

function formatDetection(row) {
  const { runFrame, x, y, left, top, width, height } = run.rows;
  return formatLocation(...[runFrame, x, y, left, top, width, height].map((column) => column[row]));
}

const expandRows = ({ sources, rows }) =>
  rows.map(([source, ...values]) => [sources[source], ...values]);

/** Return the changes that remove `samples` from `annotation`, and keep its other rows. */
function removeSamples({ annotation, samples }) {
  const removed = new Set(samples.map(({ values }) => values));
  const rows = expandRows({
    ...annotation,
    rows: annotation.rows.filter((row) => !removed.has(row)),
  });
  const { type, verdict, className, serial } = annotation;
  const remainder = rows.length
    ? [createAnnotation(type, rows, { verdict, className, serial })]
    : [];
  return [createTombstone(annotation), ...remainder];
}

/** Return the changes that remove every verdict on `tracks`. */
function clearTracks(tracks) {
  const parts = tracks.flatMap((track) => [
    review.trackParts.get(track),
    ...(review.voteParts.get(track) ?? []),
  ]);
  return [...new Set(parts)].filter(Boolean).flatMap(removeSamples);
}

/** A frame is no longer known to be complete once one of its detections has no verdict. */
function reopenFrames(rows) {
  return rows
    .flatMap((row) => review.completeFrames.get(run.rows.runFrame[row]) ?? [])
    .map(createTombstone);
}

function annotateTracks(tracks, verdict, className) {
  const rows = tracks.flatMap((track) => track.rows).map(formatDetection);
  className ??= tracks.map(getTrackClass).find(Boolean) ?? "";
  return createAnnotation("track", rows, { verdict, className });
}

/** Return the changes that give `track`, and those joined to it, `verdict`; "" clears it. */
function changeTrackVerdict(track, verdict, className) {
  const tracks = listJoinedTracks(track);
  if (!verdict)
    return [...clearTracks(tracks), ...reopenFrames(tracks.flatMap(({ rows }) => rows))];
  return [...clearTracks(tracks), annotateTracks(tracks, verdict, className)];
}

function setTrackVerdict(track, verdict) {
  if (verdict !== getTrackVerdict(track) || (verdict && !review.trackParts.has(track))) {
    store.edit(changeTrackVerdict(track, verdict), { track });
  }
}

function setTrackClass(track, className) {
  store.edit(changeTrackVerdict(track, getTrackVerdict(track) || "right", className), { track });
}

/** Throw a `RangeError` if the tracks cannot be one target. */
function joinTracks(first, second) {
  const tracks = [...new Set([first, second].flatMap(listJoinedTracks))].sort(
    (a, b) => a.index - b.index,
  );
  if (first.input.sequence !== second.input.sequence) {
    throw new RangeError(
      "Tracks of different sequences cannot be joined. Track the files with --join.",
    );
  }
  if (chainTracks(tracks).length > 1) {
    throw new RangeError("These tracks are visible at the same time, so they are not one target.");
  }
  store.edit([...clearTracks(tracks), annotateTracks(tracks, "right")], { track: second });
}

function splitTracks(track) {
  const tracks = listJoinedTracks(track);
  const separate = tracks.map((member) => annotateTracks([member], getTrackVerdict(track)));
  store.edit([...clearTracks(tracks), ...separate], { track });
}

/** In a run of `track`, the verdict applies to the whole track of each row. */
function setRowVerdicts(rows, verdict) {
  const changedRows = rows.filter((row) => getRowVerdict(row) !== verdict);
  const changes = changedRows.flatMap((row) => {
    const track = run.tracks[run.rows.track[row]];
    if (track) return changeTrackVerdict(track, verdict);
    const removals = (review.rowParts.get(row) ?? []).flatMap(removeSamples);
    if (!verdict) return [...removals, ...reopenFrames([row])];
    return [...removals, createAnnotation("detection", [formatDetection(row)], { verdict })];
  });
  store.edit(changes);
}

function setFrameComplete(runFrame, isComplete) {
  const existing = review.completeFrames.get(runFrame);
  if (isComplete && !existing) store.edit([createAnnotation("frame", [formatLocation(runFrame)])]);
  if (!isComplete && existing) store.edit([createTombstone(existing)]);
}

/** Add a missed target, extending the annotation `path` if that is given. Return its key. */
function addMissedTarget(runFrame, x, y, path) {
  const [left, top] = [x, y].map((value) => Math.round(value) - (MISSED_BOX_SIZE - 1) / 2);
  const row = formatLocation(runFrame, x, y, left, top, MISSED_BOX_SIZE, MISSED_BOX_SIZE);
  const isOtherFrame = ([source, frame]) => source !== row[0] || frame !== row[1];
  const rows = [...(path ? expandRows(path).filter(isOtherFrame) : []), row];
  const annotation = createAnnotation("missed", rows, {
    verdict: "right",
    className: path?.className,
  });
  store.edit([...(path ? [createTombstone(path)] : []), annotation]);
  return annotation.key;
}

/** Add a short path that crosses `boundary` in `direction`, 1 or -1. */
function addMissedPass(boundary, direction, runFrame, className) {
  const rows = createCrossingPath(boundary, direction).map(({ x, y }) =>
    formatLocation(runFrame, x, y),
  );
  const isSameLocation = ({ annotation, samples }) =>
    annotation.type === "pass" && samples[0].runFrame === runFrame;
  const serials = review.parts.filter(isSameLocation).map(({ annotation }) => annotation.serial);
  const serial = Math.max(-1, ...serials) + 1;
  store.edit([createAnnotation("pass", rows, { verdict: "right", className, serial })]);
}

function annotateBoundary({ type, name, points }) {
  const { path } = run.inputs[0];
  const spec = `${name}=${points.flat().join()}`;
  return { key: createKey(path, "boundary", name), type, spec, sources: [path], rows: [[0, 0]] };
}

/** Replace the boundary `previous` by `next`. Either may be null. */
function replaceBoundary(previous, next) {
  if (
    next &&
    next.name !== previous?.name &&
    review.boundaries.some(({ name }) => name === next.name)
  ) {
    throw new RangeError(`A line or zone is already named "${next.name}".`);
  }
  store.edit([
    ...(previous?.annotations ?? []).map(createTombstone),
    ...(next ? [annotateBoundary(next)] : []),
  ]);
}
