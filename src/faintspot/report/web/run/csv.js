// Saving and loading review.csv, whose columns docs/report.md lists.

const REVIEW_COLUMNS = [
  "source",
  "frame",
  "x",
  "y",
  "left",
  "top",
  "width",
  "height",
  "verdict",
  "complete",
  "track",
  "class",
  "annotation",
  "boundary",
];
const GEOMETRY_COLUMNS = REVIEW_COLUMNS.slice(2, 8);
/** By annotation type: how many of `GEOMETRY_COLUMNS` it has. */
const REQUIRED_GEOMETRY = {
  detection: 6,
  track: 6,
  missed: 6,
  pass: 2,
  frame: 0,
  line: 0,
  zone: 0,
};
const ANNOTATION_TYPES = Object.keys(REQUIRED_GEOMETRY);
const ESCAPED_CELL = /^' *[-=+@\t\r']/;
const FORMULA_CELL = /^ *[-=+@\t\r]/;

/** As `escape_cell` in io/csv_text.py: a spreadsheet must not evaluate the cell. */
function escapeCell(text) {
  if (FORMULA_CELL.test(text) || ESCAPED_CELL.test(text)) text = `'${text}`;
  return /[,;"\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function formatReviewCsv() {
  const getFrameKey = (annotation, [source, frame]) => `${frame}:${annotation.sources[source]}`;
  const listFrameKeys = (...types) =>
    review.annotations
      .filter(({ type }) => types.includes(type))
      .flatMap((annotation) => annotation.rows.map((row) => getFrameKey(annotation, row)));
  const completeFrames = new Set(listFrameKeys("frame"));
  const framesWithRows = new Set(
    completeFrames.size ? listFrameKeys("detection", "track", "missed") : [],
  );
  const activeBoundaries = review.boundaries.map(({ annotations }) => annotations.at(-1));
  const lines = [REVIEW_COLUMNS.join()];
  let trackCount = 0;
  for (const annotation of [
    ...activeBoundaries,
    ...review.annotations.filter(({ spec }) => !spec),
  ]) {
    const { type, verdict, className, spec } = annotation;
    const sources = annotation.sources.map(escapeCell);
    const [classCell, specCell] = [className, spec].map((text) => escapeCell(text ?? ""));
    const trailingCells = [
      hasPath(annotation) ? ++trackCount : "",
      classCell,
      type,
      specCell,
    ].join();
    for (const row of annotation.rows) {
      const frameKey = getFrameKey(annotation, row);
      if (type === "frame" && framesWithRows.has(frameKey)) continue;
      const isComplete = !spec && type !== "pass" && completeFrames.has(frameKey);
      const geometry = GEOMETRY_COLUMNS.map((_, index) => row[index + 2]);
      lines.push(
        [sources[row[0]], row[1], ...geometry, verdict, Number(isComplete), trailingCells].join(),
      );
    }
  }
  return `${lines.join("\n")}\n`;
}

/** Return the rows below the header as `{line, ...cells}`. The delimiter is that of the header. */
function parseCsv(text) {
  const header = /^.*\bsource\b.*\bverdict\b.*$|^.*\bverdict\b.*\bsource\b.*$/im.exec(text);
  if (!header)
    throw new RangeError("it is not a review: it needs the columns source, x, y and verdict");
  const delimiter = header[0].match(/[,;\t|]/)?.[0] ?? ",";
  const cellPattern = new RegExp(
    `(?:"((?:[^"]|"")*)"|([^${delimiter}\\r\\n]*))(\\r\\n|[^]|$)`,
    "g",
  );
  const firstLine = text.slice(0, header.index).split("\n").length;
  const rows = [[]];
  for (const [, quoted, plain, end] of text.slice(header.index).matchAll(cellPattern)) {
    const cell = quoted?.replaceAll('""', '"') ?? plain.replace(/^[ \t]+|[ \t]+$/g, "");
    rows.at(-1).push(ESCAPED_CELL.test(cell) ? cell.slice(1) : cell);
    if (end !== delimiter) rows.push([]);
  }
  const names = rows[0].map((name) => name.toLowerCase());
  const indices = REVIEW_COLUMNS.map((name) => [name, names.indexOf(name)]);
  return rows.flatMap((cells, offset) => {
    if (!offset || !cells.some(Boolean)) return [];
    const record = { line: firstLine + offset };
    for (const [name, index] of indices) record[name] = cells[index] ?? "";
    return [record];
  });
}

/** Return `{type, values, verdict, isComplete, track, className, spec}` for one row of the file. */
function parseReviewRow(cells) {
  const fail = (column, expected) => {
    throw new RangeError(
      `line ${cells.line}: ${column} is "${cells[column].slice(0, 30)}"; it must be ${expected}`,
    );
  };
  const parseNumber = (column) => {
    const value = cells[column] ? Number(cells[column].replace(",", ".")) : undefined;
    return value === undefined || Number.isFinite(value) ? value : fail(column, "a number");
  };
  const [verdict, complete] = [cells.verdict.toLowerCase(), cells.complete.toLowerCase()];
  const [frame = 0, ...geometry] = ["frame", ...GEOMETRY_COLUMNS].map(parseNumber);
  const type =
    cells.annotation.toLowerCase() ||
    (!cells.x && !cells.left ? "frame" : cells.track ? "track" : "detection");
  if (!["right", "wrong", ""].includes(verdict)) fail("verdict", "right, wrong or blank");
  if (!/^([01](\.0)?|true|false|yes|no|)$/.test(complete)) fail("complete", "1 or 0");
  if (!Number.isInteger(frame) || frame < 0) fail("frame", "a whole number from 0");
  if (!ANNOTATION_TYPES.includes(type)) fail("annotation", ANNOTATION_TYPES.join(", "));
  if (["line", "zone"].includes(type) && !cells.boundary) fail("boundary", "NAME=X1,Y1,X2,Y2");
  for (const column of GEOMETRY_COLUMNS.slice(0, REQUIRED_GEOMETRY[type])) {
    if (!cells[column]) fail(column, "a number");
  }
  const values = [cells.source, frame, ...geometry.slice(0, REQUIRED_GEOMETRY[type])];
  const isComplete = /^(1|true|yes)/.test(complete);
  return {
    type,
    values,
    verdict,
    isComplete,
    track: cells.track,
    className: cells.class,
    spec: cells.boundary,
  };
}
