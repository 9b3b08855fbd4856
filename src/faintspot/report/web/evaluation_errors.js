// The galleries of misses and false alarms. Each also shows the nearby errors of the other type.

const ERROR_TYPES = {
  misses: { title: "Miss", className: "missed", severity: "Contrast", other: "false_alarms" },
  false_alarms: { title: "False alarm", className: "wrong", severity: "Score", other: "misses" },
};

/** Colour the ring in `container`'s crop by error type, and add a ring for each counterpart. */
function annotateCrop(container, example, type) {
  const crop = container.querySelector(".close-up");
  crop.querySelector(".ring").classList.add(type.className);
  const className = `ring ${ERROR_TYPES[type.other].className}`;
  for (const { position } of example.counterparts) {
    crop.append(positionMarker(createElement("span", { className }), position));
  }
}

function describeCounterpart(example, type) {
  const [nearest] = example.counterparts;
  if (!nearest) return {};
  const distance = Math.hypot(nearest.x - example.x, nearest.y - example.y);
  return { [ERROR_TYPES[type.other].title]: `${distance.toFixed(1)} px away` };
}

function describeExample(example, type) {
  // The viewer creates the crop after this call returns.
  queueMicrotask(() => annotateCrop(getElement("viewer-close-up"), example, type));
  const createMarker = (item, { className, title }) => ({ item, className, title });
  const counterparts = example.counterparts.map(({ x, y }) => {
    const item = { frame: example.frame, crop: example.crop, x, y, origin: example };
    return createMarker(item, ERROR_TYPES[type.other]);
  });
  return {
    facts: { [type.severity]: formatDigits(example.value, 4), ...describeCounterpart(example, type) },
    markers: [...counterparts, createMarker(example, type)],
  };
}

function renderErrors(id, examples, totalCount) {
  const type = ERROR_TYPES[id];
  const openable = examples.filter((example) => example.frame != null);
  const describe = (item) => describeExample(item.origin ?? item, type);
  const cards = examples.map((example) => {
    const [counterpart] = Object.entries(describeCounterpart(example, type));
    const onOpen = () => viewer.open(openable, openable.indexOf(example), describe);
    const card = createCard(
      example.crop,
      `${type.severity} ${formatDigits(example.value, 3)}`,
      getFileName(example.source),
      example.frame == null ? null : onOpen,
    );
    annotateCrop(card, example, type);
    if (counterpart) {
      const note = createElement("span", { className: "quiet counterpart" }, counterpart.join(" "));
      card.querySelector("figcaption").append(note);
    }
    return card;
  });
  getElement(id).replaceChildren(...cards);
  const order = `highest ${type.severity.toLowerCase()} first`;
  const omission = totalCount > cards.length ? "; the rest are left out" : "";
  getElement(`${id}-count`).textContent = totalCount
    ? `${cards.length} of ${formatInteger(totalCount)} at the method's own threshold, ${order}${omission}`
    : "none";
}
