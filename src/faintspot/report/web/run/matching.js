// Matching annotations to the run's detections and tracks, by source, frame and position.
// This mirrors counting/matching.py and counting/corrections.py, which explain the rules.

const VOTES = { right: 1, wrong: -1 };
const partCache = new WeakMap();

/** The annotations as they apply to this run. `resolveReview` replaces it after every change. */
let review;

function matchDetection(runFrame, [, , x, y, , , width, height]) {
  const radius = Math.max(pageData.constants.minMatchRadius, Math.max(width, height) / 2);
  const { rows } = run;
  let nearest = null,
    minSquaredDistance = Infinity;
  for (let row = findFirstRow(runFrame); rows.runFrame[row] === runFrame; row++) {
    const dx = rows.x[row] - x,
      dy = rows.y[row] - y;
    const squaredDistance = dx * dx + dy * dy;
    if (squaredDistance <= radius * radius && squaredDistance < minSquaredDistance) {
      [nearest, minSquaredDistance] = [row, squaredDistance];
    }
  }
  return nearest;
}

/**
 * Return `{annotation, samples, coveredTracks}` for each sequence in which `annotation` has rows.
 * `coveredTracks` lists `[track, shared row count]`.
 */
function listParts(annotation) {
  if (partCache.has(annotation)) return partCache.get(annotation);
  const inputs = annotation.sources.map((path) => run.inputByPath.get(path));
  const isMatchable = ["detection", "track", "missed"].includes(annotation.type);
  const samples = annotation.rows
    .filter(([source, frame]) => frame < inputs[source]?.length)
    .map((values) => {
      const [source, frame, x, y] = values;
      const runFrame = inputs[source].start + frame;
      return {
        x,
        y,
        runFrame,
        values,
        match: isMatchable ? matchDetection(runFrame, values) : null,
      };
    })
    .sort((a, b) => a.runFrame - b.runFrame);
  const groups = Map.groupBy(samples, ({ values }) => inputs[values[0]].sequence);
  const parts = [...groups.values()].map((group) => ({
    annotation,
    samples: group,
    coveredTracks: hasPath(annotation) ? listCoveredTracks(group) : [],
  }));
  partCache.set(annotation, parts);
  return parts;
}

/** Return whether `annotation` has a track ID in the saved review. */
const hasPath = ({ type, rows }) => type === "track" || rows.length > 1;

function listCoveredTracks(samples) {
  const byTrack = Map.groupBy(samples, ({ match }) => run.tracks[run.rows.track[match]]);
  return [...byTrack]
    .filter(
      ([track, shared]) =>
        track && 2 * shared.length >= Math.min(track.rows.length, samples.length),
    )
    .map(([track, shared]) => [track, shared.length]);
}

function resolveReview() {
  const getFirstFrame = (annotation) => listParts(annotation)[0]?.samples[0].runFrame ?? 0;
  const annotations = store
    .listAnnotations()
    .map((annotation) => [getFirstFrame(annotation), annotation])
    .sort(([frameA, a], [frameB, b]) => frameA - frameB || (a.key < b.key ? -1 : 1))
    .map(([, annotation]) => annotation);
  const parts = annotations.flatMap(listParts);
  const selectParts = (...types) =>
    parts.filter(({ annotation }) => types.includes(annotation.type));
  const trackParts = assignTracks(parts);
  const detectionParts = selectParts("detection").filter(({ samples }) => samples[0].match != null);
  const missedSamples = selectParts("missed").flatMap((part) =>
    part.samples.map((sample) => ({ ...sample, part })),
  );
  review = {
    annotations,
    parts,
    /** By track: the part that it is assigned to. By part: its tracks, in the order of time. */
    trackParts,
    partTracks: Map.groupBy(
      run.tracks.filter((track) => trackParts.has(track)),
      (track) => trackParts.get(track),
    ),
    rowParts: Map.groupBy(detectionParts, ({ samples }) => samples[0].match),
    voteParts: Map.groupBy(
      detectionParts,
      ({ samples }) => run.tracks[run.rows.track[samples[0].match]],
    ),
    missedByFrame: Map.groupBy(missedSamples, ({ runFrame }) => runFrame),
    completeFrames: new Map(
      selectParts("frame").map((part) => [part.samples[0].runFrame, part.annotation]),
    ),
    boundaries: listBoundaries(annotations),
  };
}

function assignTracks(parts) {
  const [trackParts, sharedCounts] = [new Map(), new Map()];
  for (const part of parts) {
    for (const [track, count] of part.coveredTracks) {
      if (count <= (sharedCounts.get(track) ?? 0)) continue;
      trackParts.set(track, part);
      sharedCounts.set(track, count);
    }
  }
  return trackParts;
}

/** Return "right", "wrong", or "" for a track that is unreviewed. */
function getTrackVerdict(track) {
  if (review.trackParts.has(track)) return review.trackParts.get(track).annotation.verdict;
  const votes = review.voteParts.get(track) ?? [];
  const total = votes.reduce((sum, { annotation }) => sum + VOTES[annotation.verdict], 0);
  return total > 0 ? "right" : total < 0 ? "wrong" : "";
}

function getRowVerdict(row) {
  const track = run.tracks[run.rows.track[row]];
  return track
    ? getTrackVerdict(track)
    : (review.rowParts.get(row)?.at(-1).annotation.verdict ?? "");
}

const getTrackClass = (track) =>
  review.trackParts.get(track)?.annotation.className || track.className;
/** Return `track` and those that are joined to it. */
const listJoinedTracks = (track) => review.partTracks.get(review.trackParts.get(track)) ?? [track];

/** Group `tracks` into chains, in which each starts about where the previous ones end, or later. */
function chainTracks(tracks) {
  const chains = [];
  let end = Infinity;
  for (const track of tracks) {
    const isContinuation = track.firstFrame > end - pageData.constants.maxJoinOverlap;
    if (isContinuation) chains.at(-1).push(track);
    else chains.push([track]);
    end = isContinuation ? Math.max(end, track.lastFrame) : track.lastFrame;
  }
  return chains;
}

function listChainSamples(chain) {
  let samples = [];
  for (const track of chain) {
    const end = samples.at(-1)?.runFrame ?? -1;
    samples = samples.concat(
      track.rows.filter((row) => run.rows.runFrame[row] > end).map(getSample),
    );
  }
  return samples;
}

/** Return `{id, className, listSamples}` for each path to count. Equal `id`s are equal paths. */
function listCountedPaths() {
  const describeChain = (chain, className) => ({
    id: chain.map(({ index }) => index).join(),
    className: className || chain[0].className,
    listSamples: () => listChainSamples(chain),
  });
  const paths = run.tracks
    .filter((track) => !review.trackParts.has(track) && getTrackVerdict(track) !== "wrong")
    .map((track) => describeChain([track]));
  for (const part of review.parts) {
    const { verdict, className = "" } = part.annotation;
    if (verdict !== "right" || !hasPath(part.annotation)) continue;
    if (!part.coveredTracks.length)
      paths.push({ id: part, className, listSamples: () => part.samples });
    for (const chain of chainTracks(review.partTracks.get(part) ?? []))
      paths.push(describeChain(chain, className));
  }
  return paths;
}
