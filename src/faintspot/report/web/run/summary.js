// The totals, the timeline and the threshold curve, at the slider's level.

const HIDDEN_BAR_COLOR = "#39424f";

function renderTotals() {
  const [level, { detections, frames, tracks }] = [getLevel(), pageData.counts];
  getElement("threshold-value").value = pageData.stops[level];
  renderTerms("tiles", {
    ...(pageData.isTrackRun ? { Tracks: formatInteger(tracks[level]) } : {}),
    Detections: formatInteger(detections[level]),
    "Per frame": formatDigits(detections[level] / (pageData.frameCount || 1), 3),
    "Frames with any": `${formatInteger(frames[level])} of ${formatInteger(pageData.frameCount)}`,
  });
}

function drawThresholdCurve() {
  const [x, y, level] = [pageData.stops, pageData.counts.detections, getLevel()];
  const tooltips = x.map((threshold, index) => `${formatInteger(y[index])} at ${threshold}`);
  drawChart("kept", {
    series: [
      { type: "line", x, y, color: COLORS[1], tooltips },
      { type: "points", x: [x[level]], y: [y[level]], color: COLORS[0], radius: 5.5 },
    ],
    xAxis: { title: "Threshold" },
    yAxis: { title: "Detections", steps: [1] },
  });
}

function drawTimeline() {
  const { start, length, barWidth, histogram } = getScene();
  const x = Array.from({ length: Math.ceil(length / barWidth) }, (_, bar) => bar * barWidth);
  const xEnd = x.map((offset) => Math.min(offset + barWidth, length));
  const createBars = (minLevel, color) => {
    const y = x.map(() => 0);
    for (const [bar, level, count] of histogram)
      if (level >= minLevel) y[bar] += count / (xEnd[bar] - x[bar]);
    return { type: "bars", x, xEnd, y, color };
  };
  const locate = (offset) =>
    locateSample({ runFrame: start + Math.min(Math.round(offset), length - 1) });
  const hasOneTimeline = locate(0).timeline === locate(length).timeline;
  const format = (offset) =>
    hasOneTimeline && run.unit === "s" ? formatTick(locate(offset)) : formatInteger(offset);
  const bars = createBars(getLevel(), COLORS[0]);
  bars.tooltips = x.map((offset, bar) => `${formatDigits(bars.y[bar], 3)} from ${format(offset)}`);
  drawChart("timeline", {
    series: [createBars(0, HIDDEN_BAR_COLOR), bars],
    xAxis: {
      title: hasOneTimeline ? getTimeTitle(locate(0).timeline) : "Frame, in the run's order",
      format,
      steps: [1],
    },
    yAxis: { title: "Detections per frame" },
    onClick: (offset) => openNearestInTime(start + offset),
  });
}

/** Open the track nearest to `runFrame`, or in a run of `detect` the nearest frame of the page. */
function openNearestInTime(runFrame) {
  // Among tracks that are visible in that frame, the nearest is the one centred on it.
  const measureTrack = ({ firstFrame, lastFrame }) =>
    Math.max(firstFrame - runFrame, runFrame - lastFrame - 1, 0) +
    Math.abs((firstFrame + lastFrame) / 2 - runFrame) / getScene().length;
  const track = findMinimum([...map.drawnVerdicts.keys()], measureTrack);
  const frame = findMinimum(pageData.frames, (item) => Math.abs(item.runFrame + 0.5 - runFrame));
  if (track) trackList.open(track);
  else if (frame) openFrames(pageData.frames, pageData.frames.indexOf(frame));
}
