// Where a path crosses a line or a zone's outline. This mirrors counting/crossings.py, which
// explains the algorithm. Both use the same floating-point operations, so that their counts agree.

function listEdges({ type, points }) {
  const edges = points.map((point, index) => [point, points[(index + 1) % points.length]]);
  return type === "zone" ? edges : edges.slice(0, 1);
}

/** Return the area of a polygon, whose sign is its orientation. */
function computeSignedArea(edges) {
  return edges.reduce((sum, [[x1, y1], [x2, y2]]) => sum + (x1 * y2 - x2 * y1), 0) / 2;
}

const computeEdgeLength = ([[x1, y1], [x2, y2]]) =>
  Math.sqrt((x2 - x1) * (x2 - x1) + (y2 - y1) * (y2 - y1));

function computeCrossProduct([start, end], { x, y }) {
  return (end[0] - start[0]) * (y - start[1]) - (end[1] - start[1]) * (x - start[0]);
}

function isBetweenEndpoints([start, end], from, to) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const computeSide = (point) => dx * (point[1] - from.y) - dy * (point[0] - from.x);
  return computeSide(start) * computeSide(end) <= 0;
}

function isInPolygon(edges, sample) {
  let isInside = false;
  for (const edge of edges) {
    const [startY, endY] = [edge[0][1], edge[1][1]];
    const spansRow = startY <= sample.y !== endY <= sample.y;
    if (spansRow && computeCrossProduct(edge, sample) < 0 === startY < endY) isInside = !isInside;
  }
  return isInside;
}

function computeDistance(edges, sample) {
  let squaredDistance = Infinity;
  for (const [start, end] of edges) {
    const dx = end[0] - start[0],
      dy = end[1] - start[1];
    let x = sample.x - start[0],
      y = sample.y - start[1];
    const fraction = Math.min(Math.max((x * dx + y * dy) / (dx * dx + dy * dy || 1), 0), 1);
    x -= fraction * dx;
    y -= fraction * dy;
    squaredDistance = Math.min(squaredDistance, x * x + y * y);
  }
  return Math.sqrt(squaredDistance);
}

/** Return `[to]`, preceded by a sample inside the zone if the step passes through it. */
function subdivideStep(edges, from, to) {
  const fractions = [];
  for (const edge of edges) {
    const before = computeCrossProduct(edge, from),
      after = computeCrossProduct(edge, to);
    if (before < 0 !== after < 0 && isBetweenEndpoints(edge, from, to)) {
      fractions.push(before / (before - after));
    }
  }
  if (fractions.length < 2) return [to];
  fractions.sort((a, b) => a - b);
  const fraction = (fractions[0] + fractions[1]) / 2;
  const [x, y] = [from.x + fraction * (to.x - from.x), from.y + fraction * (to.y - from.y)];
  return [{ ...to, x, y }, to];
}

/**
 * Return `{sample, direction}` for each crossing of `boundary` by `path`, a list of `{x, y}`.
 * `sample` is the first one past the boundary, and `direction` is 1 for in and -1 for out.
 */
function findCrossings(path, boundary, deadBand) {
  const edges = listEdges(boundary);
  const isZone = boundary.type === "zone";
  if (isZone) {
    const perimeter = edges.reduce((sum, edge) => sum + computeEdgeLength(edge), 0);
    deadBand = Math.min(deadBand, Math.abs(computeSignedArea(edges)) / perimeter / 2);
    path = path.flatMap((to, index) => (index ? subdivideStep(edges, path[index - 1], to) : [to]));
  }
  const crossings = [];
  let interval, wasInside, previousDistance;
  path.forEach((sample, index) => {
    const isInside = isZone
      ? isInPolygon(edges, sample)
      : computeCrossProduct(edges[0], sample) < 0;
    const distance = computeDistance(edges, sample) * (isInside ? 1 : -1);
    const isStable = Math.abs(distance) > deadBand;
    if (index > 0) {
      interval.progress += Math.sign(distance - previousDistance);
      if (
        isInside !== wasInside &&
        (isZone || isBetweenEndpoints(edges[0], path[index - 1], sample))
      ) {
        interval.net += isInside ? 1 : -1;
        interval.sample = sample;
      }
      if (interval.net !== 0 && (isStable || index === path.length - 1)) {
        const direction = Math.sign(interval.net);
        const stableCount = isStable + interval.isStable;
        const isMonotonic = interval.progress * direction === index - interval.index;
        const isOffBoundary = distance !== 0 && interval.distance !== 0;
        if (stableCount === 2 || (stableCount === 1 && isMonotonic && isOffBoundary)) {
          crossings.push({ sample: interval.sample, direction });
        }
      }
    }
    if (index === 0 || isStable) interval = { index, distance, isStable, net: 0, progress: 0 };
    wasInside = isInside;
    previousDistance = distance;
  });
  return crossings;
}
