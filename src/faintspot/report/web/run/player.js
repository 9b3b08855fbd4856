// The selected track as a moving close-up, beside its path in the frame.

const PLAYER_INTERVAL_MS = 100;

const player = {
  track: null,
  /** The rows that have a tile in the track's sprite, as `sample_evenly` chose them. */
  rows: [],
  isPlaying: true,

  show(track) {
    const paths = listJoinedTracks(track).map((member) =>
      createPathElement(member.rows.map(getSample), "selected"),
    );
    getElement("player-paths").replaceChildren(...paths);
    if (track === this.track) return;
    const count = Math.min(track.rows.length, pageData.tilesPerTrack);
    const getRow = (_, index) =>
      track.rows[Math.floor((index * (track.rows.length - 1)) / Math.max(count - 1, 1))];
    Object.assign(this, { track, rows: Array.from({ length: count }, getRow) });
    renderBackdrop(getElement("player-backdrop"), findNearestFrame(track));
    Object.assign(
      getElement("sprite"),
      { hidden: !track.sprite },
      track.sprite && { src: track.sprite },
    );
    getElement("player-position").max = count - 1;
    this.seek(0);
  },

  seek(index) {
    const sample = getSample(this.rows[index]);
    const input = findInput(sample.runFrame);
    const [width, height] = pageData.frameSize;
    getElement("player-position").value = index;
    getElement("sprite").style.top = `${-100 * index}%`;
    positionMarker(getElement("player-marker"), [
      (sample.x + 0.5) / width,
      (sample.y + 0.5) / height,
    ]);
    const time = run.unit === "s" ? `${formatTick(locateSample(sample))}, ` : "";
    getElement("player-caption").textContent =
      `${time}frame ${sample.runFrame - input.start} of ${getFileName(input.source)}`;
  },

  setPlaying(isPlaying) {
    this.isPlaying = isPlaying;
    getElement("play").textContent = isPlaying ? "Pause" : "Play";
  },
};

/** Return the page's frame of the same sequence that is nearest in time to `track`, if any. */
function findNearestFrame(track) {
  const middle = (track.firstFrame + track.lastFrame) / 2;
  const index = bisect(pageData.frames.length, (k) => pageData.frames[k].runFrame < middle);
  return [pageData.frames[index - 1], pageData.frames[index]]
    .filter((frame) => frame && findInput(frame.runFrame).sequence === track.input.sequence)
    .sort((a, b) => Math.abs(a.runFrame - middle) - Math.abs(b.runFrame - middle))[0];
}

function initializePlayer() {
  const position = getElement("player-position");
  initializeStage(getElement("player-stage"));
  position.oninput = () => {
    player.setPlaying(false);
    player.seek(position.valueAsNumber);
  };
  getElement("play").onclick = () => player.setPlaying(!player.isPlaying);
  setInterval(() => {
    if (player.track && player.isPlaying && !isViewerOpen())
      player.seek((position.valueAsNumber + 1) % player.rows.length);
  }, PLAYER_INTERVAL_MS);
}
