// Controls and messages that several panels of the run page use.

const VERDICT_KEYS = { r: "right", w: "wrong", u: "" };

const getLevel = () => thresholdSlider.valueAsNumber;
const getScene = () => pageData.scenes[getElement("scene").value];
const getButtonVerdict = (button) => (button.className === "clear" ? "" : button.className);

function bindVerdictButtons(container, onVerdict) {
  for (const button of container.children)
    button.onclick = (event) => onVerdict(getButtonVerdict(button), event);
}

function renderVerdictButtons(container, verdict) {
  for (const button of container.querySelectorAll(".right, .wrong"))
    button.ariaPressed = button.className === verdict;
}

/** Set a list's options from `[label, value]` pairs, keeping its value if that still exists. */
function replaceOptions(id, options) {
  const select = getElement(id);
  const signature = JSON.stringify(options);
  if (select.signature === signature) return;
  const { value } = select;
  select.signature = signature;
  select.replaceChildren(
    ...options.map(([label, key]) => new Option(label, key, false, String(key) === value)),
  );
}

/** Replace the children of `container`, and move the focus to the control at the same index. */
function replaceKeepingFocus(container, children, fallback) {
  const listControls = () => [...container.querySelectorAll("input, button")];
  const index = listControls().indexOf(document.activeElement);
  container.replaceChildren(...children);
  if (index >= 0) (listControls()[index] ?? fallback).focus({ preventScroll: true });
}

function showMessage(text, isError = false) {
  Object.assign(getElement("message"), { textContent: text, className: isError ? "wrong" : "" });
}

/** Run `action`, and show the message of a `RangeError`. Return whether it succeeded. */
function reportErrors(action) {
  try {
    action();
    showMessage("");
    return true;
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    showMessage(error.message, true);
    return false;
  }
}
