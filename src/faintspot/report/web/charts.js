// Line, point and bar charts as SVG. All text enters the document as text nodes.

const COLORS = [
  "#ffb84d",
  "#5cc8ff",
  "#7fe08a",
  "#ff8ad8",
  "#b9a3ff",
  "#ff7b72",
  "#4fe0d0",
  "#e3e36a",
];
/** Values of `stroke-dasharray`: solid, dashed and dotted. */
const DASH_PATTERNS = ["none", "7 4", "2 3"];
const CHART_MARGIN = { left: 58, right: 18, top: 10, bottom: 42 };
const TICK_SPACING_PX = { x: 90, y: 40 };
const TOOLTIP_RADIUS_PX = 40;

const chartResizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) renderChart(target);
});

/**
 * Draw a chart into the element `id`, and redraw it whenever that element is resized.
 *
 * `chart` is `{series, xAxis, yAxis, legend, onClick}`.
 * - A series is `{type, x, y, color, name, dash, width, radius, opacity, tooltips}`, where `type`
 *   is "line", "points", "line+points" or "bars". A bar spans from `x` to `xEnd`.
 * - An axis is `{title, range, scale, ticks, format, steps}`; `scale` may be "log", `ticks` is a
 *   list of `{value, label}`, and `steps` lists the permitted tick intervals.
 * - `onClick(x)` receives the x value under the pointer.
 */
function drawChart(id, chart) {
  const container = getElement(id);
  container.chart = chart;
  renderChart(container);
  chartResizeObserver.observe(container);
}

function renderChart(container) {
  const { series, xAxis = {}, yAxis = {}, legend, onClick } = container.chart;
  const plotArea = createElement("div", { className: "plot-area" });
  container.replaceChildren(plotArea, legend ? createLegend(series) : "");
  const { clientWidth: width, clientHeight: height } = plotArea;
  if (!width || !height) return;
  const { left, right, top, bottom } = CHART_MARGIN;
  const xValues = series.flatMap((item) => [...item.x, ...(item.xEnd ?? [])]);
  const xScale = createScale(xAxis, xValues, left, width - right);
  const yScale = createScale(yAxis, [0, ...series.flatMap((item) => item.y)], height - bottom, top);
  const svg = createSvgElement(
    "svg",
    { width, height, role: "img", "aria-label": `${yAxis.title} against ${xAxis.title}` },
    ...createAxes(xAxis, yAxis, xScale, yScale),
    ...series.map((item) => createSeries(item, xScale, yScale)),
  );
  const tooltip = createElement("div", { className: "tooltip", hidden: true });
  plotArea.append(svg, tooltip);
  const getPointer = ({ clientX, clientY }) => {
    const bounds = svg.getBoundingClientRect();
    return [clientX - bounds.left, clientY - bounds.top];
  };
  svg.onpointermove = (event) => {
    const [x, y] = getPointer(event);
    tooltip.textContent = findTooltip(series, xScale, yScale, x, y);
    tooltip.hidden = !tooltip.textContent;
    tooltip.style.left = `${Math.max(0, Math.min(x + 12, width - tooltip.offsetWidth))}px`;
    tooltip.style.top = `${Math.max(0, y - tooltip.offsetHeight - 8)}px`;
  };
  svg.onpointerleave = () => (tooltip.hidden = true);
  svg.classList.toggle("clickable", Boolean(onClick));
  svg.onclick = (event) => onClick?.(xScale.invert(getPointer(event)[0]));
}

/** Return the mapping from the data range of `axis` to the pixel interval from `start` to `end`. */
function createScale(axis, values, start, end) {
  const isLog = axis.scale === "log";
  const transform = isLog ? Math.log10 : (value) => value;
  const finite = values.filter((value) => value != null && Number.isFinite(transform(value)));
  let [min, max] = axis.range ?? (finite.length ? getExtent(finite) : [1, 1]);
  if (min === max) max = isLog ? 10 * min : min + 1;
  const pixelsPerUnit = (end - start) / (transform(max) - transform(min));
  return {
    min,
    max,
    start,
    end,
    map: (value) => start + (transform(value) - transform(min)) * pixelsPerUnit,
    invert: (pixel) => {
      const value = transform(min) + (pixel - start) / pixelsPerUnit;
      return isLog ? 10 ** value : value;
    },
  };
}

function computeTicks(axis, { min, max, start, end }, spacing) {
  const maxTickCount = Math.max(2, Math.abs(end - start) / spacing);
  if (axis.ticks) {
    const stride = Math.ceil(axis.ticks.length / (2 * maxTickCount));
    return axis.ticks.filter((_, index) => index % stride === 0);
  }
  const minStep = (max - min) / maxTickCount;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const steps = [...(axis.steps ?? []), ...[1, 2, 5, 10].map((factor) => factor * magnitude)];
  const step = steps.find((candidate) => candidate >= minStep);
  const format = axis.format ?? ((value) => formatDigits(value, 6));
  const first = Math.ceil(min / step);
  const values = Array.from(
    { length: Math.floor(max / step) - first + 1 },
    (_, index) => first + index,
  );
  return values.map((value) => ({ value: value * step, label: format(value * step) }));
}

function createAxes(xAxis, yAxis, xScale, yScale) {
  const createText = (text, attributes) => createSvgElement("text", attributes, text ?? "");
  const createGridLine = (d) => createSvgElement("path", { class: "grid", d });
  const xTicks = computeTicks(xAxis, xScale, TICK_SPACING_PX.x).flatMap(({ value, label }) => [
    createGridLine(`M${xScale.map(value)} ${yScale.start}V${yScale.end}`),
    createText(label, { x: xScale.map(value), y: yScale.start + 16 }),
  ]);
  const yTicks = computeTicks(yAxis, yScale, TICK_SPACING_PX.y).flatMap(({ value, label }) => [
    createGridLine(`M${xScale.start} ${yScale.map(value)}H${xScale.end}`),
    createText(label, { class: "y-tick", x: xScale.start - 6, y: yScale.map(value) + 4 }),
  ]);
  const yTitlePosition = `translate(12 ${(yScale.start + yScale.end) / 2}) rotate(-90)`;
  return [
    ...xTicks,
    ...yTicks,
    createText(xAxis.title, { x: (xScale.start + xScale.end) / 2, y: yScale.start + 36 }),
    createText(yAxis.title, { transform: yTitlePosition }),
  ];
}

function createSeries(series, xScale, yScale) {
  const { type, color, dash = "none", width = 2, radius = 3.5, opacity = 1 } = series;
  const group = createSvgElement("g", { class: "series", fill: color, opacity });
  const points = series.y.map((y, index) =>
    y == null ? null : [xScale.map(series.x[index]), yScale.map(y), index],
  );
  if (type === "bars") {
    const bars = points.filter(Boolean).map(([x, y, index]) => {
      const barWidth = Math.max(1, xScale.map(series.xEnd[index]) - x);
      return `M${x} ${yScale.map(0)}V${y}h${barWidth}V${yScale.map(0)}z`;
    });
    group.append(createSvgElement("path", { class: "bars", d: bars.join("") }));
  }
  if (type.includes("line")) {
    const steps = points.map((point, index) =>
      point ? `${points[index - 1] ? "L" : "M"}${point[0]} ${point[1]}` : "",
    );
    const style = { fill: "none", stroke: color, "stroke-width": width, "stroke-dasharray": dash };
    group.append(createSvgElement("path", { d: steps.join(""), ...style }));
  }
  if (type.includes("points")) {
    for (const [cx, cy] of points.filter(Boolean)) {
      group.append(createSvgElement("circle", { cx, cy, r: radius }));
    }
  }
  return group;
}

function createLegend(series) {
  const namedSeries = Map.groupBy(
    series.filter((item) => item.name),
    (item) => item.name,
  );
  const items = [...namedSeries].map(([name, [{ color, dash = "none" }]]) => {
    const style = { stroke: color, "stroke-width": 3, "stroke-dasharray": dash };
    const sample = createSvgElement("path", { d: "M0 5H22", ...style });
    const swatch = createSvgElement("svg", { width: 22, height: 10 }, sample);
    return createElement("span", { className: "legend-item" }, swatch, name);
  });
  return createElement("div", { className: "legend" }, ...items);
}

/** Return the tooltip of the point or bar nearest to the pointer, or "" if none is near. */
function findTooltip(series, xScale, yScale, pointerX, pointerY) {
  let [text, minDistance] = ["", TOOLTIP_RADIUS_PX];
  for (const { name, x, xEnd, y, tooltips = [] } of series) {
    tooltips.forEach((tooltip, index) => {
      if (y[index] == null) return;
      const left = xScale.map(x[index]);
      const distance = xEnd
        ? Math.max(0, left - pointerX, pointerX - xScale.map(xEnd[index]))
        : Math.hypot(left - pointerX, yScale.map(y[index]) - pointerY);
      if (distance < minDistance)
        [text, minDistance] = [name ? `${name}\n${tooltip}` : tooltip, distance];
    });
  }
  return text;
}
