// The reviewer's position, kept across a reload: per tab, and for the next tab on this report.

const VIEW_KEY = `faintspot-view-${location.pathname}`;
const VIEW_CONTROLS = [
  "threshold",
  "scene",
  "order",
  "frame-filter",
  "track-order",
  "track-filter",
  "class-filter",
  "period",
];

function saveViewState() {
  const { items, index, item } = viewer;
  const state = JSON.stringify({
    id: pageData.id,
    controls: VIEW_CONTROLS.map((id) => getElement(id)?.value),
    track: trackList.selected?.index,
    visibleCount: gallery.visibleCount,
    viewer: isViewerOpen() && { row: items[index].row, frame: item.frame },
    scroll: [scrollY, getElement("frames").scrollLeft],
  });
  tryStorage(() => (sessionStorage[VIEW_KEY] = localStorage[VIEW_KEY] = state));
}

/** Restore the controls, call `render`, and then restore what depends on the layout. */
function restoreViewState(render) {
  const state = tryStorage(() => JSON.parse(sessionStorage[VIEW_KEY] ?? localStorage[VIEW_KEY]));
  if (state?.id !== pageData.id) return render();
  VIEW_CONTROLS.map(getElement).forEach((control, index) => {
    const value = state.controls[index];
    if (
      control &&
      (!control.options || [...control.options].some((option) => option.value === value))
    )
      control.value = value;
  });
  trackList.selected = run.tracks[state.track];
  gallery.visibleCount = state.visibleCount;
  render();
  if (pageData.isTrackRun) trackList.scrollToSelection();
  scrollTo(0, state.scroll[0]);
  getElement("frames").scrollLeft = state.scroll[1];
  const { row, frame } = state.viewer || {};
  if (gallery.rows.includes(row)) openDetections(gallery.rows, gallery.rows.indexOf(row));
  else if (pageData.frames[frame]) openFrames(pageData.frames, frame);
}
