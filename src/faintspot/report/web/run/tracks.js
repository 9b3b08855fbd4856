// The list of tracks, and the keys and buttons that review the selected one.

const ROW_HEIGHT_PX = 28;
const VISIBLE_ROW_COUNT = 24;
const VERDICT_LABELS = { right: "Accepted", wrong: "Rejected", "": "" };
const TRACK_ORDERS = {
  time: (a, b) => a.timeline - b.timeline || a.tick - b.tick,
  doubtful: (a, b) => a.score - b.score,
  best: (a, b) => b.score - a.score,
  shortest: (a, b) => a.duration - b.duration,
  longest: (a, b) => b.duration - a.duration,
  class: (a, b) => getTrackClass(a).localeCompare(getTrackClass(b)),
};

const trackList = {
  /** The tracks that pass the filters, in the chosen order. */
  tracks: [],
  selected: null,
  /** The track on which Join was pressed, until a second is chosen. */
  joinStart: null,

  render() {
    const [filter, className] = ["track-filter", "class-filter"].map((id) => getElement(id).value);
    const isListed = (track) =>
      track.level >= getLevel() &&
      (filter === "all" || filter === (getTrackVerdict(track) || "unreviewed")) &&
      (!className || className === getTrackClass(track));
    this.tracks = run.tracks.filter(isListed).sort(TRACK_ORDERS[getElement("track-order").value]);
    this.selected ??= this.tracks[0];
    getElement("track-count").textContent =
      `${formatInteger(this.tracks.length)} of ${formatInteger(run.tracks.length)}`;
    getElement("track-rows").style.height = `${this.tracks.length * ROW_HEIGHT_PX}px`;
    this.renderRows();
    renderTrackDetails(this.selected);
  },

  /** Only the rows in view are elements. */
  renderRows() {
    const list = getElement("track-list");
    const first = Math.floor(list.scrollTop / ROW_HEIGHT_PX);
    const rows = this.tracks.slice(first, first + VISIBLE_ROW_COUNT).map((track, offset) => {
      const verdict = getTrackVerdict(track);
      const joinSign = listJoinedTracks(track).length > 1 ? " +" : "";
      const cells = [
        `${track.id}${joinSign}`,
        formatTick(track),
        formatDuration(track.duration),
        getTrackClass(track),
        formatScore(track.score),
        VERDICT_LABELS[verdict],
      ];
      const properties = {
        id: `track-${track.index}`,
        className: `track-row ${verdict}`,
        role: "option",
        ariaSelected: track === this.selected,
        title: track.input.source,
        onclick: () => this.select(track),
      };
      const row = createElement(
        "div",
        properties,
        ...cells.map((cell) => createElement("span", {}, cell)),
      );
      row.style.top = `${(first + offset) * ROW_HEIGHT_PX}px`;
      return row;
    });
    getElement("track-rows").replaceChildren(...rows);
    list.setAttribute("aria-activedescendant", `track-${this.selected?.index}`);
  },

  select(track) {
    this.selected = track;
    this.scrollToSelection();
    renderTrackDetails(track);
    map.renderOverlay();
  },

  scrollToSelection() {
    const list = getElement("track-list");
    const top = this.tracks.indexOf(this.selected) * ROW_HEIGHT_PX;
    const minScroll = top + 2 * ROW_HEIGHT_PX - list.clientHeight;
    if (top >= 0) list.scrollTop = Math.min(Math.max(list.scrollTop, minScroll), top);
    this.renderRows();
  },

  /** Select `track` from elsewhere on the page, and bring the player into view. */
  open(track) {
    this.select(track);
    getElement("player").scrollIntoView({ block: "nearest" });
    getElement("track-list").focus({ preventScroll: true });
  },

  step(offset) {
    const index = this.tracks.indexOf(this.selected);
    const next = this.tracks[index < 0 ? 0 : index + offset];
    if (next) this.select(next);
  },

  /** Give the selected track `verdict`, and move on to the next in the list. */
  judge(verdict) {
    const [track, joined] = [this.selected, listJoinedTracks(this.selected)];
    const next = this.tracks
      .slice(this.tracks.indexOf(track) + 1)
      .find((other) => !joined.includes(other));
    if (verdict && next) this.selected = next;
    setTrackVerdict(track, verdict);
    this.select(this.selected);
  },

  join() {
    const start = this.joinStart;
    this.joinStart = start ? null : this.selected;
    showMessage(
      start ? "" : `Select the track to join to track ${this.selected.id}, and press J again.`,
    );
    if (start && start !== this.selected) reportErrors(() => joinTracks(start, this.selected));
    renderTrackDetails(this.selected);
  },
};

function listClassNames() {
  const reviewed = new Set(review.annotations.map(({ className }) => className).filter(Boolean));
  return [...new Set([...pageData.classes.filter(Boolean), ...[...reviewed].sort()])];
}

function renderClassChoices() {
  const names = listClassNames();
  replaceOptions("class-filter", [["All classes", ""], ...names.map((name) => [name, name])]);
  replaceOptions(
    "class-names",
    names.map((name) => [name, name]),
  );
  getElement("class-filter").hidden = !names.length;
  getElement("class-keys").textContent = names
    .slice(0, 9)
    .map((name, index) => `${index + 1} ${name}`)
    .join(", ");
}

function renderTrackDetails(track) {
  getElement("player").hidden = !track;
  if (!track) return;
  const joined = listJoinedTracks(track);
  renderVerdictButtons(getElement("track-verdict"), getTrackVerdict(track));
  const classInput = getElement("track-class");
  if (classInput !== document.activeElement || player.track !== track)
    classInput.value = getTrackClass(track);
  getElement("track-title").textContent = `Track ${joined.map(({ id }) => id).join(" + ")}`;
  getElement("join").ariaPressed = Boolean(trackList.joinStart);
  getElement("split").hidden = joined.length < 2;
  Object.assign(getElement("clip"), { hidden: !track.clip, href: track.clip || "" });
  player.show(track);
}

function initializeTracks() {
  const isActive = (event) => Boolean(trackList.selected) && !isViewerOpen() && !event.repeat;
  const canStep = () => Boolean(trackList.selected) && !isViewerOpen();
  const isListFocused = ({ target }) => target === getElement("track-list");
  getElement("track-list").onscroll = () => trackList.renderRows();
  for (const id of ["track-filter", "class-filter", "track-order"]) {
    getElement(id).onchange = () => {
      trackList.selected = null;
      getElement("track-list").scrollTop = 0;
      trackList.render();
      map.renderOverlay();
    };
  }
  // The second click of a double click would judge the next track unseen.
  bindVerdictButtons(
    getElement("track-verdict"),
    (verdict, event) => event.detail > 1 || trackList.judge(verdict),
  );
  const classInput = getElement("track-class");
  classInput.onchange = () => setTrackClass(player.track, classInput.value.trim());
  classInput.onkeydown = ({ key }) =>
    key === "Enter" && getElement("track-list").focus({ preventScroll: true });
  getElement("join").onclick = () => trackList.join();
  getElement("split").onclick = () => {
    getElement("join").focus();
    splitTracks(trackList.selected);
  };
  getElement("previous-track").onclick = () => trackList.step(-1);
  getElement("next-track").onclick = () => trackList.step(1);
  for (const [key, verdict] of Object.entries(VERDICT_KEYS))
    addKeyListener(key, isActive, () => trackList.judge(verdict));
  addKeyListener("j", isActive, () => trackList.join());
  addKeyListener("c", isActive, () => classInput.select());
  addKeyListener(
    "escape",
    () => trackList.joinStart,
    () => {
      trackList.selected = trackList.joinStart;
      trackList.join();
      trackList.select(trackList.selected);
    },
  );
  addKeyListener("arrowleft", canStep, () => trackList.step(-1));
  addKeyListener("arrowright", canStep, () => trackList.step(1));
  addKeyListener("arrowup", isListFocused, () => trackList.step(-1));
  addKeyListener("arrowdown", isListFocused, () => trackList.step(1));
  for (let digit = 1; digit <= 9; digit++) {
    const getName = () => listClassNames()[digit - 1];
    addKeyListener(
      String(digit),
      (event) => isActive(event) && getName(),
      () => setTrackClass(trackList.selected, getName()),
    );
  }
  initializePlayer();
}
