// The map of paths or positions over a frame, on which lines and zones are drawn.

const MAP_CANVAS_SIZE = 1000;
const MAX_MAP_POINTS = 60_000;
const CLICK_RADIUS_PX = 14;
const ARROW_LENGTH_FRACTION = 0.06;
const VERDICT_COLORS = { right: "#5fd68a", wrong: "#b5453e", "": "#ffb84d" };

/** Give a stage the frame's proportions, and its SVG the frame's coordinates. */
function initializeStage(stage) {
  const [width, height] = pageData.frameSize;
  stage.style.setProperty("--aspect", width / height);
  stage.querySelector("svg").setAttribute("viewBox", `-0.5 -0.5 ${width} ${height}`);
}

function renderBackdrop(image, frame) {
  image.hidden = !frame;
  if (!frame) return;
  if (image.frame !== frame) Object.assign(image, { frame, src: frame.url });
  image.style.width = `${(100 * frame.width) / pageData.frameSize[0]}%`;
}

function createPathElement(samples, className, tag = "polyline") {
  return createSvgElement(tag, {
    class: className,
    points: samples.map(({ x, y }) => `${x},${y}`).join(" "),
  });
}

/** Return the position of a pointer event in the pixels of a frame that fills `element`. */
function getFramePosition({ clientX, clientY }, element, [width, height]) {
  const bounds = element.getBoundingClientRect();
  const scale = width / bounds.width;
  return {
    x: (clientX - bounds.left) * scale - 0.5,
    y: ((clientY - bounds.top) * height) / bounds.height - 0.5,
    scale,
  };
}

const map = {
  /** The tracks on the canvas, with the verdict in whose colour each is drawn. */
  drawnVerdicts: new Map(),
  /** `{type, points}` while a line or zone is being drawn. */
  draft: null,

  render() {
    const scene = getScene();
    const isInScene = (runFrame) =>
      runFrame >= scene.start && runFrame < scene.start + scene.length;
    const frame = pageData.frames.find(({ runFrame }) => isInScene(runFrame));
    // One still would be a misleading backdrop for the detections of many.
    renderBackdrop(getElement("map-backdrop"), frame?.still && scene.length > 1 ? null : frame);
    const canvas = getElement("map-canvas");
    const scale = MAP_CANVAS_SIZE / Math.max(...pageData.frameSize);
    [canvas.width, canvas.height] = pageData.frameSize.map((size) => Math.ceil(size * scale));
    this.context = canvas.getContext("2d");
    this.context.setTransform(scale, 0, 0, scale, scale / 2, scale / 2);
    this.context.lineWidth = 2 / scale;
    const tracks = run.tracks.filter(
      (track) => isInScene(track.firstFrame) && track.level >= getLevel(),
    );
    this.drawnVerdicts = new Map(tracks.map((track) => [track, null]));
    this.stride = Math.ceil(
      tracks.reduce((sum, { rows }) => sum + rows.length, 0) / MAX_MAP_POINTS,
    );
    this.rows = pageData.isTrackRun
      ? []
      : listRows(scene.start, scene.length).filter((row) => run.rows.level[row] >= getLevel());
    this.context.strokeStyle = VERDICT_COLORS[""];
    for (const row of this.rows) this.drawRing(row, 7 / scale);
    this.update();
  },

  /** Draw over the tracks whose verdict has changed, which is far faster than drawing all. */
  update() {
    const { context, stride } = this;
    for (const [track, drawnVerdict] of this.drawnVerdicts) {
      const verdict = getTrackVerdict(track);
      if (verdict === drawnVerdict) continue;
      this.drawnVerdicts.set(track, verdict);
      context.strokeStyle = VERDICT_COLORS[verdict];
      context.beginPath();
      track.rows.forEach((row, index) => {
        if (index % stride === 0 || index === track.rows.length - 1)
          context.lineTo(run.rows.x[row], run.rows.y[row]);
      });
      context.stroke();
      this.drawRing(track.rows[0], 2 * context.lineWidth);
    }
    this.renderOverlay();
  },

  drawRing(row, radius) {
    this.context.beginPath();
    this.context.arc(run.rows.x[row], run.rows.y[row], radius, 0, 2 * Math.PI);
    this.context.stroke();
  },

  renderOverlay(pointer) {
    const toSamples = (points) => points.map(([x, y]) => ({ x, y }));
    const selected = trackList.selected ? listJoinedTracks(trackList.selected) : [];
    const missed = review.parts.filter(
      ({ annotation }) => annotation.type === "missed" && hasPath(annotation),
    );
    const draft = this.draft && [...toSamples(this.draft.points), ...(pointer ? [pointer] : [])];
    getElement("map-overlay").replaceChildren(
      ...missed.map(({ samples }) => createPathElement(samples, "missed")),
      ...selected.map(({ rows }) => createPathElement(rows.map(getSample), "selected")),
      ...(pageData.isTrackRun ? review.boundaries : []).flatMap((boundary) => [
        createPathElement(toSamples(boundary.points), "boundary", "polygon"),
        ...createArrow(boundary),
      ]),
      draft ? createPathElement(draft, "boundary draft") : "",
    );
  },

  setDraft(type) {
    this.draft = type && { type, points: [] };
    for (const name of ["line", "zone"]) getElement(`draw-${name}`).ariaPressed = type === name;
    getElement("map").classList.toggle("drawing", Boolean(type));
    const hints = {
      line: "Click its two ends.",
      zone: "Click each corner, then the first one again or Enter.",
    };
    showMessage(hints[type] ?? "");
    this.renderOverlay();
  },

  addDraftPoint({ x, y, scale }) {
    const { type, points } = this.draft;
    const isNear = (point) =>
      point && Math.hypot(point[0] - x, point[1] - y) < (CLICK_RADIUS_PX * scale) / 2;
    if (type === "zone" && points.length >= 3 && (isNear(points[0]) || isNear(points.at(-1))))
      return this.finishDraft();
    if (!isNear(points.at(-1))) points.push([Math.round(x), Math.round(y)]);
    if (type === "line" && points.length === 2) this.finishDraft();
    else this.renderOverlay();
  },

  finishDraft() {
    const { type, points } = this.draft;
    let number = 1;
    while (review.boundaries.some(({ name }) => name === type + number)) number++;
    this.setDraft(null);
    reportErrors(() => replaceBoundary(null, parseBoundary(type, `${type}${number}=${points}`)));
  },

  openNearest(position) {
    const toPoint = (row) => [run.rows.x[row], run.rows.y[row]];
    const measureTrack = ({ rows }) =>
      computeDistance(
        rows.map((row, index) => [toPoint(rows[index - 1] ?? row), toPoint(row)]),
        position,
      );
    const maxDistance = CLICK_RADIUS_PX * position.scale;
    const track = findMinimum([...this.drawnVerdicts.keys()], measureTrack, maxDistance);
    const measureRow = (row) =>
      Math.hypot(run.rows.x[row] - position.x, run.rows.y[row] - position.y);
    const row = findMinimum(
      this.rows.filter((candidate) => findFrameIndex(candidate) >= 0),
      measureRow,
      maxDistance,
    );
    if (track) trackList.open(track);
    else if (row != null) openDetections([row], 0);
  },
};

/** Return the item with the smallest `measure` below `limit`, or undefined. */
function findMinimum(items, measure, limit = Infinity) {
  let best;
  for (const item of items) {
    const value = measure(item);
    if (value < limit) [best, limit] = [item, value];
  }
  return best;
}

function createArrow(boundary) {
  const length = ARROW_LENGTH_FRACTION * Math.max(...pageData.frameSize);
  const getPoint = createNormalRay(boundary);
  const [tail, head, label] = [0, length, 1.3 * length].map(getPoint);
  const [dx, dy] = [(head.x - tail.x) / 4, (head.y - tail.y) / 4];
  const barbs = [1, -1].map((sign) => ({
    x: head.x - dx + (sign * dy) / 2,
    y: head.y - dy - (sign * dx) / 2,
  }));
  const anchor = dx > Math.abs(dy) ? "start" : dx < -Math.abs(dy) ? "end" : "middle";
  const style = {
    ...label,
    "font-size": length / 2.2,
    "stroke-width": length / 10,
    "text-anchor": anchor,
  };
  return [
    createPathElement([tail, head, barbs[0], head, barbs[1]], "boundary"),
    createSvgElement("text", style, `${boundary.name} in`),
  ];
}

function initializeMap() {
  const stage = getElement("map");
  const getPosition = (event) => getFramePosition(event, stage, pageData.frameSize);
  initializeStage(stage);
  stage.onclick = (event) =>
    map.draft ? map.addDraftPoint(getPosition(event)) : map.openNearest(getPosition(event));
  stage.onpointermove = (event) => map.draft && map.renderOverlay(getPosition(event));
  if (!pageData.isTrackRun) return;
  for (const type of ["line", "zone"]) {
    getElement(`draw-${type}`).onclick = () => map.setDraft(map.draft?.type === type ? null : type);
  }
  addKeyListener(
    "enter",
    () => map.draft?.points.length,
    () => map.finishDraft(),
  );
  addKeyListener(
    "escape",
    () => map.draft,
    () => map.setDraft(null),
  );
}
