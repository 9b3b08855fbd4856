// Starting the run page, and redrawing it when the review or the threshold changes.

const hasUnsavedChanges = () =>
  [...store.records.values()].some((record) => store.isUnsaved(record));

function renderReviewStatus() {
  const verdicts = pageData.isTrackRun
    ? run.tracks.map(getTrackVerdict)
    : review.annotations.filter(({ type }) => type === "detection").map(({ verdict }) => verdict);
  const [rightCount, wrongCount] = ["right", "wrong"].map(
    (name) => verdicts.filter((verdict) => verdict === name).length,
  );
  const missedCount = review.annotations.filter(
    ({ type }) => type === "missed" || type === "pass",
  ).length;
  const isUnsaved = hasUnsavedChanges();
  const counts = pageData.isTrackRun
    ? [
        `${rightCount} accepted`,
        `${wrongCount} rejected`,
        `${verdicts.length - rightCount - wrongCount} to go`,
      ]
    : [`${rightCount} right`, `${wrongCount} wrong`];
  getElement("marks").textContent = [
    ...counts,
    ...(missedCount ? [`${missedCount} missed`] : []),
  ].join(", ");
  getElement("unsaved").hidden = !isUnsaved;
  getElement("unsaved").textContent = store.isPersistent
    ? "Unsaved"
    : "Unsaved, and this browser cannot keep it";
  document.title = (isUnsaved ? "• " : "") + document.title.replace(/^• /, "");
  getElement("save").disabled = !review.annotations.length && !isUnsaved;
  for (const button of document.querySelectorAll(".undo"))
    button.ariaDisabled = !store.undoStack.length;
}

function renderReview() {
  resolveReview();
  renderReviewStatus();
  frameStrip.update();
  if (isViewerOpen()) viewer.show(viewer.item);
  if (!pageData.isTrackRun) return gallery.update();
  renderClassChoices();
  trackList.render();
  if (!getScene()) return;
  map.update();
  renderCounts();
}

function renderLevel() {
  renderTotals();
  drawThresholdCurve();
  if (pageData.isTrackRun) trackList.render();
  else gallery.render();
  getElement("map-panel").hidden = !getScene();
  getElement("timeline-panel").hidden = !(getScene()?.length > 1);
  if (!getScene()) return;
  map.render();
  drawTimeline();
}

function undo() {
  if (!store.undoStack.length) return;
  const { track } = store.undo();
  if (track) trackList.select(track);
}

function initializeReviewControls() {
  const fileInput = getElement("review-file");
  getElement("save").onclick = saveReview;
  getElement("load").onclick = () => fileInput.click();
  fileInput.onchange = async () => {
    const [file] = fileInput.files;
    try {
      showMessage(await loadReview(file));
    } catch (error) {
      showMessage(`${file.name} was not loaded: ${error.message}`, true);
    }
    fileInput.value = "";
  };
  for (const button of document.querySelectorAll(".undo")) button.onclick = undo;
  addEventListener("keydown", (event) => {
    const isUndoKey = event.key.toLowerCase() === "z" && !event.altKey && !event.shiftKey;
    if (isUndoKey && !event.target.matches(TEXT_INPUT_SELECTOR)) undo();
  });
  addEventListener(
    "beforeunload",
    (event) => !store.isPersistent && hasUnsavedChanges() && event.preventDefault(),
  );
  getElement("message").onclick = () => showMessage("");
}

async function startPage() {
  await loadRun();
  await store.open();
  resolveReview();
  thresholdSlider.max = pageData.stops.length - 1;
  replaceOptions(
    "scene",
    pageData.scenes.map(({ name }, index) => [name, index]),
  );
  getElement("scene").hidden = pageData.scenes.length < 2;
  thresholdSlider.oninput = getElement("scene").onchange = renderLevel;
  initializeReviewControls();
  initializeFrames();
  initializeMap();
  if (pageData.isTrackRun) {
    initializeTracks();
    renderClassChoices();
    if (getScene()) initializeCounts();
  }
  restoreViewState(() => {
    frameStrip.render();
    renderLevel();
    renderReview();
  });
  store.onChange = renderReview;
  addEventListener("pagehide", saveViewState);
  document.addEventListener("visibilitychange", saveViewState);
}

startPage();
