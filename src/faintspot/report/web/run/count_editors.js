// Editing lines and zones as text, and adding missed passes to their counts.

function renderBoundaryEditors() {
  const container = getElement("boundaries");
  const specs = JSON.stringify(review.boundaries.map(({ spec }) => spec));
  if (container.specs === specs) return;
  container.specs = specs;
  const editors = review.boundaries.map(({ name, type, spec, points }) => {
    const replace = (next) =>
      replaceBoundary(
        review.boundaries.find((item) => item.name === name),
        next,
      );
    const input = createElement("input", {
      value: spec,
      ariaLabel: `Name and coordinates of ${name}`,
    });
    // Deferred until the focus has moved, because the edit replaces this input.
    input.onchange = () =>
      setTimeout(
        () => reportErrors(() => replace(parseBoundary(type, input.value))) || (input.value = spec),
      );
    const flip = () => replace({ name, type, points: points.toReversed() });
    return createElement(
      "div",
      { className: "toolbar" },
      input,
      createElement(
        "button",
        { onclick: flip, hidden: type !== "line", title: "Swap in and out" },
        "Flip",
      ),
      createElement("button", { onclick: () => replace(null) }, "Remove"),
    );
  });
  replaceKeepingFocus(container, editors, getElement("draw-line"));
}

function renderPasses() {
  const parts = review.parts.filter(({ annotation }) => annotation.type === "pass");
  const items = parts.map((part) => {
    const crossed = review.boundaries.flatMap((boundary) =>
      findCrossings(part.samples, boundary, pageData.constants.deadBand).map(
        ({ direction }) => `${boundary.name} ${direction > 0 ? "in" : "out"}`,
      ),
    );
    const description = [
      formatTick(locateSample(part.samples[0])),
      crossed.join(", ") || "crosses nothing now",
    ];
    const remove = createElement(
      "button",
      { onclick: () => store.edit(removeSamples(part)) },
      "Remove",
    );
    return createElement(
      "li",
      {},
      [...description, part.annotation.className ?? ""].join(" "),
      remove,
    );
  });
  replaceKeepingFocus(getElement("passes"), items, getElement("pass-time"));
}

function submitPass(direction) {
  const timeline = Number(getElement("count-timeline").value);
  const { value, placeholder } = getElement("pass-time");
  const tick = parseTick(timeline, value.trim());
  if (Number.isNaN(tick))
    throw new RangeError(`Give the time of the pass, such as ${placeholder}.`);
  const runFrame = findFrameAt(timeline, tick);
  if (runFrame == null) throw new RangeError(`Nothing was recorded at ${value}.`);
  const boundary = review.boundaries[getElement("count-boundary").selectedIndex];
  addMissedPass(boundary, direction, runFrame, getElement("pass-class").value.trim());
}

function initializePasses() {
  getElement("pass-time").placeholder = formatTick({
    timeline: 0,
    tick: run.timelines[0].spans[0][0],
  });
  for (const [id, direction] of [
    ["pass-in", 1],
    ["pass-out", -1],
  ]) {
    getElement(id).onclick = () => reportErrors(() => submitPass(direction));
  }
}
