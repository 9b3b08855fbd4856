// The gallery of detections, the strip of frames, and reviewing a frame in the viewer.

const GALLERY_PAGE_SIZE = 96;
const frameIndices = new Map(pageData.frames.map(({ runFrame }, index) => [runFrame, index]));
const findFrameIndex = (row) => frameIndices.get(run.rows.runFrame[row]) ?? -1;
const getViewedFrame = () => pageData.frames[viewer.item.frame];
const listUnreviewedRows = (runFrame) => listRows(runFrame).filter((row) => !getRowVerdict(row));

/** The key of the missed target that the next click extends, if "one path" is ticked. */
let missedPathKey = null;

function createDetectionItem(row) {
  const { x, y, area } = run.rows;
  return {
    frame: findFrameIndex(row),
    row,
    x: x[row],
    y: y[row],
    area: area[row],
    crop: run.crops.get(row),
  };
}

const openDetections = (rows, index) =>
  viewer.open(rows.map(createDetectionItem), index, describeItem);
const openFrames = (frames, index) =>
  viewer.open(
    frames.map(({ runFrame }) => ({ frame: frameIndices.get(runFrame) })),
    index,
    describeItem,
  );

/** Update the viewer's controls for `item`: a frame, a detection (`row`) or a missed target. */
function describeItem(item) {
  const { runFrame } = pageData.frames[item.frame];
  const detections = listRows(runFrame).map((row) => ({
    item: row === item.row ? item : createDetectionItem(row),
    className: getRowVerdict(row) || (run.rows.level[row] < getLevel() ? "below" : ""),
  }));
  const missed = (review.missedByFrame.get(runFrame) ?? []).map(({ x, y }) => ({
    item:
      item.isMissed && item.x === x && item.y === y
        ? item
        : { frame: item.frame, x, y, isMissed: true },
    className: "missed",
    title: "Missed target",
  }));
  const unreviewedCount = listUnreviewedRows(runFrame).length;
  const isComplete = review.completeFrames.has(runFrame);
  const buttons = getElement("viewer-verdict");
  renderVerdictButtons(buttons, item.row == null ? "" : getRowVerdict(item.row));
  for (const button of buttons.children) button.disabled = item.row == null;
  buttons.querySelector(".clear").disabled =
    item.row == null && !missed.some((marker) => marker.item === item);
  getElement("reject-rest").disabled = unreviewedCount === 0;
  Object.assign(getElement("complete"), {
    checked: isComplete,
    disabled: unreviewedCount > 0 && !isComplete,
  });
  getElement("complete-note").textContent =
    unreviewedCount && !isComplete ? `(${unreviewedCount} rings to mark first)` : "";
  const track = run.tracks[run.rows.track[item.row]];
  const facts = {
    ...(run.unit === "s" ? { Time: formatTick(locateSample({ runFrame })) } : {}),
    Detections: formatInteger(detections.length),
    ...(item.row == null ? {} : { Score: formatScore(run.rows.score[item.row]) }),
    ...(track ? { Track: `${track.id} ${getTrackClass(track)}` } : {}),
  };
  return { facts, markers: [...detections, ...missed] };
}

function judgeViewedItem(verdict) {
  const { row, isMissed, x, y, frame } = viewer.item;
  if (row != null) return setRowVerdicts([row], verdict);
  const sample = review.missedByFrame
    .get(getViewedFrame().runFrame)
    ?.find((item) => item.x === x && item.y === y);
  if (!isMissed || !sample || verdict === "right") return;
  viewer.item = { frame };
  store.edit(removeSamples({ annotation: sample.part.annotation, samples: [sample] }));
}

function markMissedTarget(event) {
  if (event.target.tagName !== "IMG" || event.detail > 1) return;
  const { width, height, runFrame } = getViewedFrame();
  const position = getFramePosition(event, event.target, [width, height]);
  const [x, y] = [position.x, position.y].map((value) => Number(value.toFixed(1)));
  const previous = getElement("link-missed").checked && store.records.get(missedPathKey);
  const isSameSequence =
    previous?.rows &&
    run.inputByPath.get(previous.sources[0]).sequence === findInput(runFrame).sequence;
  viewer.item = { frame: viewer.item.frame, x, y, isMissed: true };
  missedPathKey = addMissedTarget(runFrame, x, y, isSameSequence ? previous : null);
}

function confirmFrameAndAdvance() {
  if (getElement("complete").disabled) return;
  setFrameComplete(getViewedFrame().runFrame, true);
  viewer.step(1);
}

const gallery = {
  visibleCount: GALLERY_PAGE_SIZE,
  rows: [],

  render() {
    const { score, level } = run.rows;
    this.rows = [...run.crops.keys()]
      .filter((row) => level[row] >= getLevel())
      .sort((a, b) => score[b] - score[a]);
    if (getElement("order").value === "weakest") this.rows.reverse();
    getElement("gallery").replaceChildren();
    this.appendCards();
  },

  /** Add cards up to `visibleCount`, and return the first that was added. */
  appendCards() {
    const container = getElement("gallery");
    const start = container.children.length;
    const cards = this.rows.slice(start, this.visibleCount).map((row, offset) => {
      const { source, index, still } = pageData.frames[findFrameIndex(row)];
      const detail = (still ? "" : `frame ${index}, `) + getFileName(source);
      const onOpen = () => openDetections(this.rows, start + offset);
      const card = createCard(run.crops.get(row), formatScore(run.rows.score[row]), detail, onOpen);
      const buttons = getElement("card-verdict").content.firstElementChild.cloneNode(true);
      bindVerdictButtons(buttons, (verdict) => setRowVerdicts([row], verdict));
      card.append(buttons);
      return card;
    });
    container.append(...cards);
    const keptCount = pageData.counts.detections[getLevel()];
    const shownCount = formatInteger(container.children.length);
    getElement("gallery-count").textContent = keptCount
      ? `${shownCount} of ${formatInteger(keptCount)}`
      : "nothing found";
    getElement("more").hidden = container.children.length === this.rows.length;
    this.update();
    return cards[0];
  },

  /** The cards are changed in place, so that they keep the keyboard focus. */
  update() {
    [...getElement("gallery").children].forEach((card, index) => {
      renderVerdictButtons(card.lastElementChild, getRowVerdict(this.rows[index]));
    });
  },
};

const frameStrip = {
  frames: [],

  render() {
    const isListed = {
      all: () => true,
      empty: ({ runFrame }) => !listRows(runFrame).length,
      unconfirmed: ({ runFrame }) => !review.completeFrames.has(runFrame),
    };
    this.frames = pageData.frames.filter(isListed[getElement("frame-filter").value]);
    const buttons = this.frames.map((frame, index) => {
      const time =
        run.unit === "s" && !frame.still ? formatTick(locateSample(frame)) : `frame ${frame.index}`;
      const caption = `${frame.still ? getFileName(frame.source) : time} · ${listRows(frame.runFrame).length || "none"}`;
      return createElement(
        "button",
        {
          className: "thumbnail",
          title: frame.source,
          onclick: () => openFrames(this.frames, index),
        },
        createElement("img", { src: frame.url, alt: "", decoding: "async" }),
        createElement("span", {}, caption),
      );
    });
    getElement("frames").replaceChildren(...buttons);
    getElement("frame-count").textContent =
      `${formatInteger(buttons.length)} of ${formatInteger(pageData.frameCount)}`;
    this.update();
  },

  update() {
    [...getElement("frames").children].forEach((button, index) => {
      const { runFrame } = this.frames[index];
      button.classList.toggle("right", review.completeFrames.has(runFrame));
      button.classList.toggle("missed", review.missedByFrame.has(runFrame));
    });
  },
};

function initializeFrames() {
  const isActive = (event) => isViewerOpen() && !event.repeat;
  getElement("frame-filter").onchange = () => frameStrip.render();
  getElement("viewer-frame").onclick = markMissedTarget;
  getElement("link-missed").onchange = () => (missedPathKey = null);
  getElement("hide-rings").onchange = ({ target }) =>
    viewer.dialog.classList.toggle("no-rings", target.checked);
  getElement("complete").onchange = ({ target }) =>
    setFrameComplete(getViewedFrame().runFrame, target.checked);
  getElement("reject-rest").onclick = () =>
    setRowVerdicts(listUnreviewedRows(getViewedFrame().runFrame), "wrong");
  bindVerdictButtons(getElement("viewer-verdict"), judgeViewedItem);
  for (const [key, verdict] of Object.entries(VERDICT_KEYS))
    addKeyListener(key, isActive, () => judgeViewedItem(verdict));
  addKeyListener("e", isActive, confirmFrameAndAdvance);
  addKeyListener("h", isActive, () => getElement("hide-rings").click());
  if (pageData.isTrackRun) return;
  getElement("order").onchange = () => gallery.render();
  getElement("more").onclick = () => {
    gallery.visibleCount += 2 * GALLERY_PAGE_SIZE;
    gallery.appendCards().querySelector(".open").focus({ preventScroll: true });
  };
}
