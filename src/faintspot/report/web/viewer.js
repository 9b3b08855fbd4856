// The dialog that shows an item in its frame, and steps through the list that contains the item.
// An item is `{frame, x, y, area, crop}`. Only `frame`, an index into `pageData.frames`, is needed.

const viewer = {
  dialog: getElement("viewer"),
  item: null,

  /** `describe(item)` returns `{facts, markers}`, and may update other elements of the dialog. */
  open(items, index, describe) {
    Object.assign(this, { items, index, describe });
    this.show(items[index]);
    if (!this.dialog.open) this.dialog.showModal();
  },

  step(offset) {
    if (this.items[this.index + offset]) this.show(this.items[(this.index += offset)]);
  },

  show(item) {
    this.item = item;
    const frame = pageData.frames[item.frame];
    const { facts, markers } = this.describe(item);
    const frameElement = getElement("viewer-frame");
    const focusedMarkerIndex = [...frameElement.children].indexOf(document.activeElement);
    getElement("viewer-title").textContent =
      frame.source + (frame.still ? "" : `, frame ${frame.index}`);
    frameElement.style.setProperty("--aspect", frame.width / frame.height);
    frameElement.replaceChildren(
      createElement("img", { src: frame.url, alt: "The whole frame" }),
      ...markers.map((marker) => this.createMarker(marker, frame)),
    );
    frameElement.children[focusedMarkerIndex]?.focus();
    getElement("viewer-close-up").replaceChildren(item.crop ? createCrop(item.crop) : "");
    renderTerms("viewer-facts", {
      ...facts,
      ...(item.x == null ? {} : { "x, y": `${item.x.toFixed(1)}, ${item.y.toFixed(1)}` }),
      ...(item.area == null ? {} : { Area: `${item.area} px` }),
    });
    getElement("previous").disabled = this.index === 0;
    getElement("next").disabled = this.index === this.items.length - 1;
    // A control that is disabled while it has the focus would swallow every key event.
    const focused = document.activeElement;
    if (focused.disabled || !this.dialog.contains(focused)) this.dialog.focus();
  },

  createMarker({ item, className = "", title = "" }, frame) {
    const marker = createElement("button", {
      className: `ring ${className} ${item === this.item ? "chosen" : ""}`,
      title,
      ariaLabel: `${title || "Target"} at ${item.x.toFixed(0)}, ${item.y.toFixed(0)}`,
      onclick: () => this.show(item),
    });
    return positionMarker(marker, [(item.x + 0.5) / frame.width, (item.y + 0.5) / frame.height]);
  },
};

const TEXT_INPUT_SELECTOR = "input:not([type])";
const ARROW_INPUT_SELECTOR = "select, input[type=range]";

/** Call `action` when `key` is pressed with no modifier, outside any text input. */
function addKeyListener(key, isActive, action) {
  addEventListener("keydown", (event) => {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (hasModifier || event.key.toLowerCase() !== key || event.defaultPrevented) return;
    if (key.startsWith("arrow") && event.target.matches(ARROW_INPUT_SELECTOR)) return;
    if (event.target.matches(TEXT_INPUT_SELECTOR) || !isActive(event)) return;
    event.preventDefault();
    action(event);
  });
}

const isViewerOpen = () => viewer.dialog.open;

getElement("previous").onclick = () => viewer.step(-1);
getElement("next").onclick = () => viewer.step(1);
getElement("close").onclick = () => viewer.dialog.close();
addKeyListener("arrowleft", isViewerOpen, () => viewer.step(-1));
addKeyListener("arrowright", isViewerOpen, () => viewer.step(1));
