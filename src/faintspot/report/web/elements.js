// DOM and formatting helpers of both pages. Text enters only as text nodes, never as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const MISSING_VALUE = "–";

const getElement = (id) => document.getElementById(id);
const pageData = JSON.parse(getElement("data").textContent);
const thresholdSlider = getElement("threshold");

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const integerFormat = new Intl.NumberFormat("en");
const formatInteger = (value) => (value == null ? MISSING_VALUE : integerFormat.format(value));
const formatPercent = (value) => (value == null ? MISSING_VALUE : `${(100 * value).toFixed(1)}%`);
const formatDigits = (value, digitCount) =>
  value == null ? MISSING_VALUE : String(Number(value.toPrecision(digitCount)));
const getFileName = (path) => path.split(/[\\/]/).pop();

/** Return `[min, max]` of `values`, which may be too many to spread into `Math.min`. */
function getExtent(values) {
  let [min, max] = [Infinity, -Infinity];
  for (const value of values) [min, max] = [Math.min(min, value), Math.max(max, value)];
  return [min, max];
}

/** Fill the description list `id` from an object of names and values. */
function renderTerms(id, terms) {
  const createTerm = ([name, value]) =>
    createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, value));
  getElement(id).replaceChildren(...Object.entries(terms).map(createTerm));
}

/** Position `marker` over an image, at fractions of the image's width and height. */
function positionMarker(marker, [xFraction, yFraction]) {
  marker.style.left = `${100 * xFraction}%`;
  marker.style.top = `${100 * yFraction}%`;
  return marker;
}

function createCrop({ url, position }) {
  const image = createElement("img", { src: url, alt: "Close-up of the target" });
  const marker = positionMarker(createElement("span", { className: "ring" }), position);
  return createElement("span", { className: "close-up" }, image, marker);
}

/** Return a gallery card. Its image is a disabled button if `onOpen` is null. */
function createCard(crop, headline, detail, onOpen) {
  const properties = { className: "open", onclick: onOpen, disabled: !onOpen };
  const caption = createElement(
    "figcaption",
    { title: detail },
    createElement("b", {}, headline),
    createElement("span", { className: "quiet" }, detail),
  );
  const button = createElement("button", properties, createCrop(crop));
  return createElement("figure", { className: "card" }, button, caption);
}
