// The annotations in the browser's storage, shared by all tabs and all reports of the same footage.
//
// Each annotation is its own record, and the latest write wins, so a tab never overwrites what it
// did not change. A write goes first to localStorage, which is synchronous and notifies other
// tabs, and is removed there once IndexedDB, which has room for many runs, has committed it.
//
// A record is `{key, type, sources, rows, verdict, className, spec, isDeleted}`, plus
// `modified` (a timestamp), `revision` (which an undo restores) and `isInFile`. A row is
// `[index into sources, frame, x, y, left, top, width, height]`.

const DATABASE_NAME = "faintspot-review";
const TABLE_NAME = "annotations";
const JOURNAL_PREFIX = "faintspot-journal-";

const store = {
  records: new Map(),
  undoStack: [],
  lastTimestamp: 0,
  database: null,
  /** False after a write that neither storage accepted. */
  isPersistent: true,
  onChange: () => {},

  async open() {
    try {
      const request = indexedDB.open(DATABASE_NAME);
      request.onupgradeneeded = () =>
        request.result.createObjectStore(TABLE_NAME, { keyPath: "key" });
      this.database = await awaitRequest(request);
    } catch {
      // The journal then holds everything.
    }
    addEventListener("storage", ({ key, newValue }) => {
      if (!key?.startsWith(JOURNAL_PREFIX)) return;
      if (newValue === "") this.reload();
      else if (newValue && this.merge(JSON.parse(newValue))) this.onChange();
    });
    document.addEventListener("visibilitychange", () => document.hidden || this.reload());
    await this.reload();
  },

  /** Read the journal before the database: a record moves from the first to the second. */
  async reload() {
    const journal = readJournal();
    let records = journal.flatMap(([, entries]) => entries);
    if (this.database) {
      for (const [journalKey, entries] of journal) this.commit(journalKey, entries);
      const table = this.database.transaction(TABLE_NAME).objectStore(TABLE_NAME);
      const keys = (await awaitRequest(table.getAllKeys())).filter(isKeyOfThisFootage);
      records = records.concat(await Promise.all(keys.map((key) => awaitRequest(table.get(key)))));
    }
    if (this.merge(records)) this.onChange();
  },

  /** Keep those of `records` that are newer than what is known. Return whether any was. */
  merge(records) {
    const isNewer = (record) => record.modified > (this.records.get(record.key)?.modified ?? 0);
    let hasChanged = false;
    for (const record of records) {
      if (!isKeyOfThisFootage(record.key) || !isNewer(record)) continue;
      this.records.set(record.key, record);
      this.lastTimestamp = Math.max(this.lastTimestamp, record.modified);
      hasChanged = true;
    }
    return hasChanged;
  },

  /** Write `changes` as one undoable step. Of several changes to one key, the last applies. */
  edit(changes, context = {}) {
    const revision = Math.random();
    const after = [
      ...new Map(changes.map((record) => [record.key, { ...record, revision }])).values(),
    ];
    if (!after.length) return;
    const before = after.map(({ key }) => this.records.get(key) ?? createTombstone({ key }));
    this.undoStack.push({ before, revision, context });
    this.write(after);
  },

  /** Revert the last step, except for records that another tab has changed since. */
  undo() {
    const { before, revision, context } = this.undoStack.pop();
    const restored = before.filter(({ key }) => this.records.get(key).revision === revision);
    this.write(restored.map((record) => ({ ...record, isInFile: false })));
    return context;
  },

  write(changes) {
    const modified = Math.max(Date.now(), this.lastTimestamp + 1);
    const records = changes.map((record) => ({ ...record, modified }));
    const journalKey = `${JOURNAL_PREFIX}${modified}-${Math.random()}`;
    const isJournaled = tryStorage(() => (localStorage[journalKey] = JSON.stringify(records)));
    if (this.database) this.commit(journalKey, records, !isJournaled);
    else if (!isJournaled) this.isPersistent = false;
    this.merge(records);
    this.onChange();
  },

  commit(journalKey, records, mustNotify = false) {
    const transaction = this.database.transaction(TABLE_NAME, "readwrite");
    const table = transaction.objectStore(TABLE_NAME);
    for (const record of records) {
      table.get(record.key).onsuccess = ({ target }) => {
        if (!(target.result?.modified >= record.modified)) table.put(record);
      };
    }
    transaction.oncomplete = () =>
      tryStorage(() => {
        // An empty entry makes other tabs reload what was too large for the journal.
        if (mustNotify) localStorage[journalKey] = "";
        localStorage.removeItem(journalKey);
      });
    transaction.onabort = () => {
      this.isPersistent &&= !mustNotify;
      this.onChange();
    };
  },

  listAnnotations() {
    return [...this.records.values()].filter((record) => record.rows && !record.isDeleted);
  },

  /** Record the time of saving for each source that has unsaved changes. */
  markSaved() {
    const keys = [...this.records.values()]
      .filter((record) => this.isUnsaved(record))
      .map(getSaveKey);
    this.write([...new Set(keys)].map((key) => ({ key, isInFile: true })));
  },

  isUnsaved(record) {
    return (
      !record.isInFile && record.modified > (this.records.get(getSaveKey(record))?.modified ?? 0)
    );
  },
};

const getSaveKey = ({ key }) => createKey(JSON.parse(key)[0], "saved");
const createTombstone = ({ key }) => ({ key, isDeleted: true });

function createKey(path, ...identity) {
  return JSON.stringify([path, run.inputByPath.get(path)?.fingerprint, ...identity]);
}

function isKeyOfThisFootage(key) {
  const [path, fingerprint] = JSON.parse(key);
  const input = run.inputByPath.get(path);
  return (
    Boolean(input) && (!fingerprint || !input.fingerprint || fingerprint === input.fingerprint)
  );
}

function awaitRequest(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** Return the result of `access`, or undefined if the storage is blocked or full. */
function tryStorage(access) {
  try {
    return access();
  } catch {
    return undefined;
  }
}

function readJournal() {
  const entries = tryStorage(() => Object.entries(localStorage)) ?? [];
  return entries
    .filter(([key, value]) => key.startsWith(JOURNAL_PREFIX) && value)
    .map(([key, value]) => [key, JSON.parse(value)]);
}
