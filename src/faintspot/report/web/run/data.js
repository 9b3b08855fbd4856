// The tables that report/run_payload.py packs, and conversions between frames and times.
// A run frame numbers the frames of all inputs consecutively. A tick is a millisecond on a
// timeline, or a frame if the run has no times.

const TICKS_PER_SECOND = 1000;
const TICKS_PER_HOUR = 3_600_000;
const TICKS_PER_DAY = 24 * TICKS_PER_HOUR;
const ARRAY_TYPES = { int32: Int32Array, float32: Float32Array, float64: Float64Array };

/** Filled by `loadRun`: `rows` (columns), `tracks`, `inputs`, `sequences`, `timelines`, `spans`. */
const run = {};

function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

function decompress(base64) {
  const stream = new Blob([decodeBase64(base64)]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("deflate")));
}

async function unpackColumn({ dtype, data, isDelta }, divisor) {
  const stored = new ARRAY_TYPES[dtype](await decompress(data).arrayBuffer());
  if (!isDelta) return stored;
  const column = new Float64Array(stored.length);
  for (let index = 0, total = 0; index < stored.length; index++) {
    total += stored[index];
    column[index] = total / divisor;
  }
  return column;
}

async function loadRun() {
  const columns = Object.entries(pageData.rows).map(async ([name, packed]) => {
    const divisor = name === "x" || name === "y" ? pageData.constants.positionScale : 1;
    return [name, await unpackColumn(packed, divisor)];
  });
  Object.assign(run, await decompress(pageData.metadata).json());
  const rows = (run.rows = Object.fromEntries(await Promise.all(columns)));
  run.inputByPath = new Map(run.inputs.map((input) => [input.path, input]).reverse());
  run.crops = new Map(pageData.crops);
  run.tracks = pageData.tracks.map((track, index) => ({
    ...track,
    index,
    rows: [],
    score: 0,
    level: 0,
  }));
  rows.track.forEach((index, row) => {
    const track = run.tracks[index];
    if (!track) return;
    track.rows.push(row);
    track.score += (rows.score[row] - track.score) / track.rows.length;
    track.level = Math.max(track.level, rows.level[row]);
  });
  for (const track of run.tracks) {
    const [first, last] = [track.rows[0], track.rows.at(-1)].map(getSample);
    Object.assign(track, locateSample(first), {
      firstFrame: first.runFrame,
      lastFrame: last.runFrame,
    });
    track.duration = locateSample(last).tick - track.tick;
    track.input = findInput(track.firstFrame);
  }
}

/** Return the number of indices below `length` for which `isBefore` holds. It must be monotonic. */
function bisect(length, isBefore) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isBefore(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

const getSample = (row) => ({
  x: run.rows.x[row],
  y: run.rows.y[row],
  runFrame: run.rows.runFrame[row],
  row,
});
const findInput = (runFrame) =>
  run.inputs[bisect(run.inputs.length, (k) => run.inputs[k].start <= runFrame) - 1];
const findFirstRow = (runFrame) =>
  bisect(run.rows.x.length, (row) => run.rows.runFrame[row] < runFrame);

/** Return the rows of `frameCount` frames from `runFrame`. */
function listRows(runFrame, frameCount = 1) {
  const start = findFirstRow(runFrame);
  return Array.from(
    { length: findFirstRow(runFrame + frameCount) - start },
    (_, offset) => start + offset,
  );
}

/** Return `{timeline, tick}`. Without a `row`, the time is interpolated as in `RunTable`. */
function locateSample({ runFrame, row }) {
  const { timeline, offset } = run.sequences[findInput(runFrame).sequence];
  if (run.unit === "frame") return { timeline, tick: runFrame + offset };
  if (row != null) return { timeline, tick: run.rows.tick[row] + offset };
  const index = Math.max(bisect(run.spans.length, (k) => run.spans[k][0] <= runFrame) - 1, 0);
  const [first, last, start, end] = run.spans[index];
  const frameOffset = Math.min(Math.max(runFrame, first), last) - first;
  const seconds = start + (frameOffset * (end - start)) / (last + 1 - first);
  return { timeline, tick: Math.floor(seconds * TICKS_PER_SECOND + 0.5) + offset };
}

/** Return the first run frame from `tick` on, or null if that second or frame was not recorded. */
function findFrameAt(timeline, tick) {
  const resolution = run.unit === "s" ? TICKS_PER_SECOND : 1;
  const overlaps = ([start, end]) => start < tick + resolution && tick < end;
  if (!run.timelines[timeline].spans.some(overlaps)) return null;
  const candidates = run.inputs
    .filter((input) => input.length && run.sequences[input.sequence].timeline === timeline)
    .map(({ start, length }) => {
      const offset = bisect(length - 1, (k) => locateSample({ runFrame: start + k }).tick < tick);
      return [Math.abs(locateSample({ runFrame: start + offset }).tick - tick), start + offset];
    });
  return candidates.reduce((best, candidate) => (candidate[0] < best[0] ? candidate : best))[1];
}

const getTimelineExtent = ({ spans }) => [spans[0][0], spans.at(-1)[1]];

/**
 * Return the clock time, after the month and day on a timeline longer than a day. Without a clock,
 * return the time from the start of the sequence, or else the frame.
 */
function formatTick({ timeline, tick }) {
  if (run.unit === "frame") return String(tick);
  const { clock, spans } = run.timelines[timeline];
  const text = new Date((clock ?? 0) + tick).toISOString().replace("T", " ");
  if (clock == null) return Math.floor(tick / TICKS_PER_HOUR) + text.slice(13, 19);
  return text.slice(spans.at(-1)[1] > TICKS_PER_DAY ? 5 : 11, 19);
}

/** Invert `formatTick`. Return NaN if `text` has another format. */
function parseTick(timeline, text) {
  if (run.unit === "frame") return /^\d+$/.test(text) ? Number(text) : NaN;
  const [, date, hours, minutes, seconds] = text.match(/^(\d\d-\d\d )?(\d+):(\d\d):(\d\d)$/) ?? [];
  const ticks = hours * TICKS_PER_HOUR + (60 * minutes + Number(seconds)) * TICKS_PER_SECOND;
  const { clock, spans } = run.timelines[timeline];
  if (clock == null) return ticks;
  const end = spans.at(-1)[1];
  let tick = computeModulo(ticks - clock, TICKS_PER_DAY);
  if (end <= TICKS_PER_DAY) return tick;
  while (tick < end && !formatTick({ timeline, tick }).startsWith(date)) tick += TICKS_PER_DAY;
  return date ? tick : NaN;
}

const computeModulo = (value, divisor) => ((value % divisor) + divisor) % divisor;
const formatDuration = (ticks) =>
  run.unit === "s" ? `${(ticks / TICKS_PER_SECOND).toFixed(1)} s` : `${ticks} frames`;

/** Use three digits, or as many more as distinguish a probability from 1. */
function formatScore(score) {
  const nines = score > 0.99 && score < 1 ? Math.floor(-Math.log10(1 - score)) : 0;
  return formatDigits(score, Math.min(Math.max(3, nines + 2), 7));
}
