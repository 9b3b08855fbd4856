// Saving the review to a file, and merging a saved one into the page.

async function saveReview() {
  await store.reload();
  const href = URL.createObjectURL(new Blob([formatReviewCsv()], { type: "text/csv" }));
  createElement("a", { href, download: "review.csv" }).click();
  store.markSaved();
}

/** Merge `file` as one undoable step, keeping unsaved annotations. Return a message. */
async function loadReview(file) {
  const text = await file.text();
  if (/[\0\ufffd]/.test(text)) throw new RangeError("it is not UTF-8: save it as CSV UTF-8");
  const rows = parseCsv(text).map(parseReviewRow);
  const inputs = matchSources(rows);
  const ownRows = rows.filter(({ values }) => inputs.get(values[0]));
  if (rows.length && !ownRows.length) throw new RangeError("it is a review of other footage");
  for (const { values } of ownRows) values[0] = inputs.get(values[0]).path;
  const [removals, additions] = [[], []];
  let keptCount = 0;
  for (const annotation of groupAnnotations(ownRows)) {
    const conflicts = listConflicts(annotation);
    const differs = (other) =>
      ["verdict", "className", "spec"].some(
        (name) => (other[name] || "") !== (annotation[name] || ""),
      );
    if (conflicts.some((other) => store.isUnsaved(other))) {
      keptCount += conflicts.some(differs);
    } else {
      removals.push(...conflicts.map(createTombstone));
      additions.push(annotation);
    }
  }
  store.edit([...removals, ...additions].map((record) => ({ ...record, isInFile: true })));
  return [
    `Loaded ${file.name}.`,
    keptCount
      ? `${formatInteger(keptCount)} of its marks differ from unsaved ones, which were kept.`
      : "",
    rows.length > ownRows.length
      ? `${formatInteger(rows.length - ownRows.length)} rows are of other footage.`
      : "",
  ].join(" ");
}

/** Match by path, or as counting/matching.py does by file name if half of the detections agree. */
function matchSources(rows) {
  const inputsByName = Map.groupBy(run.inputs, ({ path }) => getFileName(path));
  const matchSource = (source, sourceRows) => {
    const [input, ...others] = inputsByName.get(getFileName(source)) ?? [];
    if (!input || others.length) return null;
    const detections = sourceRows.filter(({ type }) => type === "detection" || type === "track");
    // A page of `detect` has only some frames' detections, so only those frames are evidence.
    const evidence = detections.filter(
      ({ values }) => pageData.isTrackRun || listRows(input.start + values[1]).length,
    );
    const matches = evidence.filter(
      ({ values }) => matchDetection(input.start + values[1], values) != null,
    );
    return 2 * matches.length >= evidence.length ? input : null;
  };
  const groups = [...Map.groupBy(rows, ({ values }) => values[0])];
  return new Map(
    groups.map(([source, group]) => [
      source,
      run.inputByPath.get(source) ?? matchSource(source, group),
    ]),
  );
}

function groupAnnotations(rows) {
  const getGroupKey = (row) => {
    const { type, track, verdict, values } = row;
    return track && type !== "detection"
      ? [type, track, verdict, run.inputByPath.get(values[0]).sequence].join()
      : row;
  };
  const passCounts = new Map();
  const targets = [
    ...Map.groupBy(
      rows.filter(({ verdict, values }) => verdict && values.length > 2),
      getGroupKey,
    ).values(),
  ];
  const annotations = targets.map((group) => {
    const [{ type, verdict, className, values }] = group;
    const frameKey = [type, ...values.slice(0, 2)].join();
    const serial = passCounts.get(frameKey) ?? 0;
    passCounts.set(frameKey, serial + 1);
    return createAnnotation(
      type,
      group.map((row) => row.values),
      { verdict, className, serial },
    );
  });
  const frames = Map.groupBy(
    rows.filter(({ type, spec }) => type !== "pass" && !spec),
    ({ values }) => values.slice(0, 2).join(),
  );
  for (const group of frames.values()) {
    const isComplete = group.every(
      ({ isComplete, type, verdict }) => isComplete && (verdict || type === "frame"),
    );
    if (isComplete) annotations.push(createAnnotation("frame", [group[0].values.slice(0, 2)]));
  }
  const boundaries = rows
    .filter(({ spec }) => spec)
    .map(({ type, spec }) => annotateBoundary(parseBoundary(type, spec)));
  return [...annotations, ...boundaries];
}

/** Return the stored annotations that are about the same detection, tracks or boundary. */
function listConflicts(annotation) {
  const parts = listParts(annotation).flatMap(({ samples, coveredTracks }) => [
    ...coveredTracks.flatMap(([track]) => review.trackParts.get(track) ?? []),
    ...((annotation.type === "detection" && review.rowParts.get(samples[0].match)) || []),
  ]);
  const sameKey = store.records.get(annotation.key);
  return [
    ...new Set([...parts.map((part) => part.annotation), ...(sameKey?.rows ? [sameKey] : [])]),
  ];
}
