// The counts across lines and zones, as `faintspot count` gives them for the saved review.

const MAX_PERIOD_COUNT = 600;
const DEFAULT_PERIOD_COUNT = 60;
const ROUND_FRAME_PERIODS = [1, 10, 25, 100, 250, 1000, 2500, 10_000, 25_000, 100_000, 1_000_000];
const UNRECORDED_COLOR = "#39424f";

/** By boundary specification, then by path ID. A key press then costs one path at most. */
const crossingCache = new Map();

/** Return `{direction, timeline, tick, className}` for each crossing of `boundary`. */
function listCrossings(boundary, paths = listCountedPaths()) {
  if (!crossingCache.has(boundary.spec)) crossingCache.set(boundary.spec, new Map());
  const cache = crossingCache.get(boundary.spec);
  return paths.flatMap(({ id, className, listSamples }) => {
    if (!cache.has(id)) {
      const crossings = findCrossings(listSamples(), boundary, pageData.constants.deadBand);
      cache.set(
        id,
        crossings.map(({ sample, direction }) => ({ direction, ...locateSample(sample) })),
      );
    }
    return cache
      .get(id)
      .map(({ direction, timeline, tick }) => ({ direction, timeline, tick, className }));
  });
}

function sumCrossings(crossings) {
  const inCount = crossings.filter(({ direction }) => direction > 0).length;
  return { in: inCount, out: crossings.length - inCount };
}

/** Return `{start, end, in, out}` for each period, aligned as in counting/timelines.py. */
function countByPeriod(crossings, timeline, periodTicks) {
  const { clock } = run.timelines[timeline];
  const [first, end] = getTimelineExtent(run.timelines[timeline]);
  const last = run.unit === "s" ? Math.max(end - pageData.constants.roundingTicks, first + 1) : end;
  const phase = clock != null && TICKS_PER_DAY % periodTicks === 0 ? clock : 0;
  const origin = first - computeModulo(first + phase, periodTicks);
  const periods = Array.from({ length: Math.ceil((last - origin) / periodTicks) }, (_, index) => {
    const start = origin + index * periodTicks;
    return { start, end: start + periodTicks, in: 0, out: 0 };
  });
  for (const crossing of crossings.filter((item) => item.timeline === timeline)) {
    const index = Math.min(
      Math.max(Math.floor((crossing.tick - origin) / periodTicks), 0),
      periods.length - 1,
    );
    periods[index][crossing.direction > 0 ? "in" : "out"]++;
  }
  return periods;
}

const listRoundPeriods = () =>
  run.unit === "s"
    ? pageData.constants.roundPeriods.map((seconds) => seconds * TICKS_PER_SECOND)
    : ROUND_FRAME_PERIODS;

/** Format a period as the value of `--every`. */
function formatPeriod(ticks) {
  if (run.unit === "frame") return `${ticks}f`;
  const seconds = ticks / TICKS_PER_SECOND;
  return seconds % 3600 === 0
    ? `${seconds / 3600}h`
    : seconds % 60 === 0
      ? `${seconds / 60}m`
      : `${seconds}s`;
}

function formatCountCommand() {
  const quote = (word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
  const words = [
    "faintspot",
    "count",
    pageData.runDirectory ?? "RUN",
    ...review.boundaries.flatMap(({ type, spec }) => [`--${type}`, spec]),
    "--every",
    formatPeriod(Number(getElement("period").value)),
    "--review",
    "review.csv",
  ];
  return words.map(quote).join(" ");
}

function drawCountChart(crossings) {
  const [timeline, periodTicks] = ["count-timeline", "period"].map((id) =>
    Number(getElement(id).value),
  );
  const periods = countByPeriod(crossings, timeline, periodTicks);
  const formatTime = (tick) => formatTick({ timeline, tick });
  const range = [periods[0].start, periods.at(-1).end];
  const maxCount = Math.max(1, ...periods.flatMap((period) => [period.in, period.out]));
  const edges = [range[0], ...run.timelines[timeline].spans.flat(), range[1]];
  const gaps = edges.flatMap((start, index) =>
    index % 2 === 0 && edges[index + 1] > start ? [[start, edges[index + 1]]] : [],
  );
  const createGapSeries = (y) => ({
    type: "bars",
    name: gaps.length ? "Not recorded" : "",
    color: UNRECORDED_COLOR,
    x: gaps.map(([start]) => start),
    xEnd: gaps.map(([, end]) => end),
    y: gaps.map(() => y),
  });
  const createCountSeries = (name, sign, color) => ({
    type: "bars",
    name,
    color,
    x: periods.map(({ start }) => start),
    xEnd: periods.map(({ end }) => end),
    y: periods.map((period) => sign * period[name]),
  });
  const tooltips = periods.map(
    (period) => `From ${formatTime(period.start)}: ${period.in} in, ${period.out} out`,
  );
  const tooltipSeries = { ...createCountSeries("in", 0, "none"), name: "", tooltips };
  const tickPeriod =
    listRoundPeriods().find((ticks) => (range[1] - range[0]) / ticks <= 6) ?? periodTicks;
  const ticks = countByPeriod([], timeline, tickPeriod).filter(({ start }) => start >= range[0]);
  drawChart("count-chart", {
    series: [
      createCountSeries("in", 1, COLORS[2]),
      createCountSeries("out", -1, COLORS[5]),
      ...[maxCount, -maxCount].map((y) => ({ ...createGapSeries(y), opacity: 0.6 })),
      tooltipSeries,
    ],
    legend: true,
    xAxis: {
      title: getTimeTitle(timeline),
      range,
      ticks: ticks.map(({ start }) => ({ value: start, label: formatTime(start) })),
    },
    yAxis: {
      title: "Crossings",
      range: [-maxCount, maxCount],
      steps: [1],
      format: (value) => String(Math.abs(value)),
    },
    onClick: (tick) => (getElement("pass-time").value = formatTime(Math.max(Math.round(tick), 0))),
  });
}

function getTimeTitle(timeline) {
  const { clock } = run.timelines[timeline];
  if (clock != null) return `Clock, from ${new Date(clock).toISOString().slice(0, 10)}`;
  return run.unit === "s" ? "Time from the start" : "Frame";
}

function renderCounts() {
  const { boundaries } = review;
  const paths = boundaries.length ? listCountedPaths() : [];
  const crossings = boundaries.map((boundary) => listCrossings(boundary, paths));
  for (const spec of crossingCache.keys())
    if (!boundaries.some((item) => item.spec === spec)) crossingCache.delete(spec);
  getElement("no-boundaries").hidden = boundaries.length > 0;
  getElement("count-results").hidden = !boundaries.length;
  replaceOptions(
    "count-boundary",
    boundaries.map(({ name }) => [name, name]),
  );
  renderBoundaryEditors();
  if (!boundaries.length) return;
  const createRow = (name, className, group) => {
    const { in: inCount, out: outCount } = sumCrossings(group);
    const cells = [name, ...[inCount, outCount, inCount - outCount].map(formatInteger)];
    return createElement(
      "tr",
      { className },
      ...cells.map((cell) => createElement("td", {}, cell)),
    );
  };
  const rows = boundaries.flatMap(({ name }, index) => {
    const classes = [...Map.groupBy(crossings[index], ({ className }) => className)].sort(
      ([a], [b]) => a.localeCompare(b),
    );
    const classRows = classes.map(([className, group]) =>
      createRow(className || "no class", "by-class", group),
    );
    return [
      createRow(name, "total", crossings[index]),
      ...(classes.some(([className]) => className) ? classRows : []),
    ];
  });
  getElement("count-rows").replaceChildren(...rows);
  getElement("count-command").textContent = formatCountCommand();
  drawCountChart(crossings[getElement("count-boundary").selectedIndex]);
  renderPasses();
}

function initializeCounts() {
  const longest = run.timelines.reduce((max, timeline) => {
    const [start, end] = getTimelineExtent(timeline);
    return Math.max(max, end - start);
  }, 0);
  const periods = listRoundPeriods().filter(
    (ticks, index, all) => longest / ticks <= MAX_PERIOD_COUNT || index === all.length - 1,
  );
  replaceOptions(
    "period",
    periods.map((ticks) => [`Every ${formatPeriod(ticks)}`, ticks]),
  );
  getElement("period").value =
    periods.find((ticks) => longest / ticks <= DEFAULT_PERIOD_COUNT) ?? periods.at(-1);
  replaceOptions(
    "count-timeline",
    run.timelines.map(({ name }, index) => [name || getTimeTitle(index), index]),
  );
  getElement("count-timeline").hidden = run.timelines.length < 2;
  for (const id of ["period", "count-timeline", "count-boundary"])
    getElement(id).onchange = renderCounts;
  initializePasses();
}
