// The page of an evaluation: the tables, the tiles and the threshold slider.

/** Return the header and the formatter of a metric, as the command's tables define it. */
function getMetricColumn(key) {
  const { counted, title, unit, scale } = pageData.columns[key];
  const header = [counted, title, unit === "%" ? "" : unit].filter(Boolean).join(" ");
  const formatScaled = (value) => formatDigits(value == null ? null : value * scale, 4);
  return [header[0].toUpperCase() + header.slice(1), unit === "%" ? formatPercent : formatScaled];
}

const METRIC_KEYS = [...new Set(pageData.results.flatMap((result) => result.metrics))];
const COLUMNS = {
  threshold: getMetricColumn("threshold"),
  targets: ["Targets", formatInteger],
  found: ["Hit as any class", formatPercent],
  ...Object.fromEntries(METRIC_KEYS.map((key) => [key, getMetricColumn(key)])),
  id_switches: ["ID switches", formatInteger],
  class_accuracy: ["Class accuracy", formatPercent],
  ms_per_frame: ["ms/frame", (value) => formatDigits(value, 3)],
};

const resultSelect = getElement("result");
const getSelectedResult = () => pageData.results[resultSelect.value];
const getSelectedPoint = () => getSelectedResult().curve[thresholdSlider.value] ?? getSelectedResult();
const getDatasetResults = () =>
  pageData.results.filter((result) => result.dataset === getSelectedResult().dataset);

/** Return `values` without the metrics that do not apply under the rule of `result`. */
function selectMetrics(values, result) {
  const isApplicable = ([key]) => !METRIC_KEYS.includes(key) || result.metrics.includes(key);
  return Object.fromEntries(Object.entries(values).filter(isApplicable));
}

/** `rows` pairs names with values. A column with no value is omitted. Return the body's rows. */
function renderTable(id, nameHeaders, rows) {
  const keys = Object.keys(COLUMNS).filter((key) => rows.some(([, values]) => values[key] != null));
  const createRow = (tag, names, cells) =>
    createElement(
      "tr",
      {},
      ...names.map((name) => createElement(tag, { className: "name" }, name)),
      ...cells.map((cell) => createElement(tag, {}, cell)),
    );
  const bodyRows = rows.map(([names, values]) =>
    createRow("td", names, keys.map((key) => COLUMNS[key][1](values[key]))),
  );
  const headerRow = createRow("th", nameHeaders, keys.map((key) => COLUMNS[key][0]));
  getElement(id).replaceChildren(headerRow, ...bodyRows);
  return bodyRows;
}

function renderPoint() {
  const [result, point] = [getSelectedResult(), getSelectedPoint()];
  getElement("threshold-value").value = formatDigits(point.threshold, 4);
  const keys = result.metrics.filter((key) => key !== "niou" && result[key] != null);
  renderTerms("tiles", {
    Found: `${formatInteger(point.hits)} of ${formatInteger(point.targets)}`,
    ...Object.fromEntries(keys.map((key) => [COLUMNS[key][0], COLUMNS[key][1](point[key])])),
  });
  for (const key in CURVE_AXES) drawCurves(key, getDatasetResults(), result, point);
}

function renderResult() {
  const result = getSelectedResult();
  thresholdSlider.max = Math.max(result.curve.length - 1, 0);
  thresholdSlider.value = result.curve.findIndex((point) => point.threshold === result.threshold);
  thresholdSlider.disabled = result.curve.length < 2;
  resultRows.forEach((row, index) => row.classList.toggle("chosen", pageData.results[index] === result));
  const classRows = Object.entries(result.classes).map(([name, values]) => [
    [name],
    selectMetrics(values, result),
  ]);
  getElement("classes-panel").hidden = classRows.length < 2;
  renderTable("classes", ["Class"], classRows);
  renderErrors("misses", result.misses, result.targets - result.hits);
  renderErrors("false_alarms", result.false_alarms, result.false_targets + result.rejected);
  renderPoint();
  for (const key in BREAKDOWN_TITLES) drawBreakdown(key, getDatasetResults(), result);
}

const resultRows = renderTable(
  "results",
  ["Method", "Dataset"],
  pageData.results.map((result) => [[result.method, result.dataset], selectMetrics(result, result)]),
);
pageData.results.forEach(({ method, dataset }, index) => {
  resultSelect.append(new Option(`${method} on ${dataset}`, index));
  resultRows[index].onclick = () => {
    resultSelect.value = index;
    renderResult();
  };
});
resultSelect.onchange = renderResult;
thresholdSlider.oninput = renderPoint;
renderResult();
