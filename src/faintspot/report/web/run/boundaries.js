// Counting lines and zones, with the checks of counting/boundaries.py.
// A boundary is `{type, name, points}`, where `type` is "line" or "zone".

const MAX_COORDINATE = 1e6;
const MAX_VERTEX_COUNT = 1000;

/** Parse "NAME=X1,Y1,...". Throw a `RangeError` for what `faintspot count` would refuse. */
function parseBoundary(type, spec) {
  const separator = spec.lastIndexOf("=");
  const name = spec.slice(0, Math.max(separator, 0)).trim();
  const values = spec
    .slice(separator + 1)
    .split(",")
    .map((text) => (text.trim() ? Number(text) : NaN));
  const points = values.flatMap((value, index) => (index % 2 ? [[values[index - 1], value]] : []));
  const hasValidCount =
    type === "line" ? points.length === 2 : points.length >= 3 && points.length <= MAX_VERTEX_COUNT;
  if (
    !name ||
    !hasValidCount ||
    values.length % 2 ||
    !values.every((value) => Math.abs(value) <= MAX_COORDINATE)
  ) {
    throw new RangeError(
      `A ${type} must be NAME=X1,Y1,X2,Y2${type === "zone" ? ",X3,Y3..." : ""} in pixels.`,
    );
  }
  const edges = listEdges({ type, points });
  const extent = type === "line" ? computeEdgeLength(edges[0]) : computeSignedArea(edges);
  if (!extent || values.every((value) => Math.abs(value) <= 1)) {
    throw new RangeError(`The ${type} "${name}" has no ${type === "line" ? "length" : "area"}.`);
  }
  if (!edges.some(clipEdge)) throw new RangeError(`The ${type} "${name}" is outside the frame.`);
  return { type, name, points };
}

/** Return the valid boundaries among `annotations`. Of those with one name, the latest is used. */
function listBoundaries(annotations) {
  const boundaries = new Map();
  for (const annotation of annotations
    .filter(({ spec }) => spec)
    .sort((a, b) => a.modified - b.modified)) {
    try {
      const boundary = parseBoundary(annotation.type, annotation.spec);
      const earlier = boundaries.get(boundary.name)?.annotations ?? [];
      boundaries.set(boundary.name, {
        ...boundary,
        spec: annotation.spec,
        annotations: [...earlier, annotation],
      });
    } catch {
      // It was drawn on a report with larger frames.
    }
  }
  return [...boundaries.values()].sort(
    (a, b) => a.type.localeCompare(b.type) || a.name.localeCompare(b.name),
  );
}

/** Return the part of an edge that lies in the frame, or null, by the Liang-Barsky algorithm. */
function clipEdge([start, end]) {
  let [entry, exit] = [0, 1];
  for (const axis of [0, 1]) {
    const [offset, max] = [end[axis] - start[axis], pageData.frameSize[axis] - 1];
    if (offset === 0 && (start[axis] < 0 || start[axis] > max)) return null;
    if (offset === 0) continue;
    const fractions = [-start[axis] / offset, (max - start[axis]) / offset];
    [entry, exit] = [
      Math.max(entry, Math.min(...fractions)),
      Math.min(exit, Math.max(...fractions)),
    ];
  }
  const interpolate = (fraction) =>
    start.map((value, axis) => value + fraction * (end[axis] - value));
  return entry < exit ? [interpolate(entry), interpolate(exit)] : null;
}

/** Return a function from a distance inwards of the longest edge's middle to a point. */
function createNormalRay(boundary) {
  const edges = listEdges(boundary);
  const [edge] = edges
    .map(clipEdge)
    .filter(Boolean)
    .sort((a, b) => computeEdgeLength(b) - computeEdgeLength(a));
  const [[x1, y1], [x2, y2]] = edge;
  const sign = boundary.type === "zone" && computeSignedArea(edges) > 0 ? -1 : 1;
  const scale = sign / computeEdgeLength(edge);
  return (distance) => ({
    x: Number(((x1 + x2) / 2 + distance * scale * (y2 - y1)).toFixed(3)),
    y: Number(((y1 + y2) / 2 - distance * scale * (x2 - x1)).toFixed(3)),
  });
}

/** Return two points between which `boundary` is crossed once, in `direction`. */
function createCrossingPath(boundary, direction) {
  const getPoint = createNormalRay(boundary);
  const { deadBand } = pageData.constants;
  // In a narrow zone, the first distance reaches the far side.
  for (const insideDistance of [deadBand + 1, deadBand / 2, deadBand / 20]) {
    const inwards = [getPoint(-deadBand - 1), getPoint(insideDistance)];
    const path = direction > 0 ? inwards : inwards.reverse();
    const crossings = findCrossings(path, boundary, deadBand);
    if (crossings.length === 1 && crossings[0].direction === direction) return path;
  }
  throw new RangeError(`The zone "${boundary.name}" is too narrow: mark the pass in its frames.`);
}
