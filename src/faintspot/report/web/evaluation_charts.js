// The charts of an evaluation: every method on one dataset, with the selected one emphasised.

const METHOD_NAMES = [...new Set(pageData.results.map((result) => result.method))];
const PD_AXIS = {
  title: "Pd (targets)",
  range: [0, 1.03],
  format: (value) => `${Math.round(100 * value)}%`,
};
const CURVE_AXES = {
  fa: { title: "Fa (false pixels per million pixels)", scale: 1e6 },
  false_per_frame: { title: "False targets per frame", scale: 1 },
};
const BREAKDOWN_TITLES = {
  by_snr: "Peak signal-to-noise ratio",
  by_size: "Area in pixels",
  by_contrast: "Signal-to-clutter ratio",
};

function getSeriesStyle(result, selected) {
  const index = METHOD_NAMES.indexOf(result.method);
  return {
    name: result.method,
    color: COLORS[index % COLORS.length],
    dash: DASH_PATTERNS[Math.floor(index / COLORS.length) % DASH_PATTERNS.length],
    width: result === selected ? 3 : 1.5,
    opacity: result === selected ? 1 : 0.7,
  };
}

/** Return a logarithmic axis on which zero lies one decade below the lowest positive value. */
function createLogAxisWithZero(values) {
  const exponents = values.filter((value) => value > 0).map(Math.log10);
  const first = exponents.length ? Math.floor(Math.min(...exponents)) - 1 : -1;
  const last = Math.ceil(Math.max(first + 1, ...exponents));
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => {
    const value = 10 ** (first + index);
    return { value, label: index ? formatDigits(value, 1) : "0" };
  });
  return { scale: "log", ticks, range: [10 ** (first - 0.1), 10 ** (last + 0.1)] };
}

/** Draw Pd against the metric `key`, with the selected method's dot at `selectedPoint`. */
function drawCurves(key, results, selected, selectedPoint) {
  const { title, scale } = CURVE_AXES[key];
  const drawn = results.filter(
    (result) => result.metrics.includes(key) && result[key] != null && result.pd != null,
  );
  getElement(key).parentElement.hidden = !drawn.length;
  if (!drawn.length) return;
  const allPoints = drawn.flatMap((result) => [result, ...result.curve]);
  const xAxis = { title, ...createLogAxisWithZero(allPoints.map((point) => point[key] * scale)) };
  const getCoordinates = (points) => ({
    x: points.map((point) => point[key] * scale || xAxis.ticks[0].value),
    y: points.map((point) => point.pd),
    tooltips: points.map(
      (point) =>
        `Pd ${formatPercent(point.pd)} at ${formatDigits(point[key] * scale, 3)}\n` +
        `threshold ${formatDigits(point.threshold, 4)}`,
    ),
  });
  const series = drawn.flatMap((result) => {
    const style = getSeriesStyle(result, selected);
    const [point, radius] = result === selected ? [selectedPoint, 6.5] : [result, 3.5];
    return [
      { ...style, type: "line", ...getCoordinates(result.curve) },
      { ...style, type: "points", radius, ...getCoordinates([point]) },
    ];
  });
  drawChart(key, { series, xAxis, yAxis: PD_AXIS, legend: true });
}

/** Draw Pd by the bins of `key`, which are evenly spaced categories. */
function drawBreakdown(key, results, selected) {
  const bins = results.flatMap((result) => result[key]).sort((a, b) => a.low - b.low);
  getElement(key).parentElement.hidden = !bins.length;
  if (!bins.length) return;
  const labels = [...new Set(bins.map((bin) => bin.label))];
  const series = results.map((result) => ({
    ...getSeriesStyle(result, selected),
    type: "line+points",
    x: result[key].map((bin) => labels.indexOf(bin.label)),
    y: result[key].map((bin) => bin.pd),
    tooltips: result[key].map(
      (bin) => `${bin.label}: ${formatInteger(bin.hits)} of ${formatInteger(bin.targets)}`,
    ),
  }));
  const xAxis = {
    title: BREAKDOWN_TITLES[key],
    range: [-0.5, labels.length - 0.5],
    ticks: labels.map((label, value) => ({ value, label })),
  };
  drawChart(key, { series, xAxis, yAxis: PD_AXIS });
}
