// The rows, the axis of time that every view shares, and the formatting functions.
// Text from events reaches the page through `element` alone, and so only ever as text.

const IDLE_MS = 3000;

const byId = (id) => document.getElementById(id);
const isTrouble = (row) => row.status === "error" || row.status === "denied";
const tookOf = (row) => row.duration ?? (row.kind === "session" ? row.end - row.start : undefined);
const percent = (share) => `${(100 * share).toFixed(3)}%`;

function element(tag, className = "", text = "") {
  const made = document.createElement(tag);
  made.className = className;
  made.textContent = text;
  return made;
}

function formatDuration(ms) {
  if (ms < 999.5) return `${ms < 10 ? +ms.toFixed(2) : Math.round(ms)} ms`;
  if (ms < 59950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const two = (number) => String(number % 60).padStart(2, "0");
  return minutes < 60
    ? `${minutes}m ${two(seconds)}s`
    : `${Math.floor(minutes / 60)}h ${two(minutes)}m`;
}

const formatCost = (usd) =>
  usd > 0 && usd < 0.0001 ? "<$0.0001" : `$${usd.toFixed(usd >= 1 ? 2 : 4)}`;

const OFFSETS = JSON.parse(byId("data").dataset.offsets);

/** Return `2026-03-02 09:30:05.210`, in the zone of the tables and not in the browser's. */
function localTime(time) {
  const [, offset = 0] = OFFSETS.findLast(([since]) => since <= time) ?? OFFSETS[0] ?? [];
  return new Date(time + offset).toISOString().replace("T", " ").slice(0, -1);
}

/** Write a time as finely as suits an axis that is `range` milliseconds long. */
function formatTime(time, range) {
  const [from, to] = range > 12 * 3600e3 ? [5, 16] : range > 8000 ? [11, 19] : [11, 23];
  return localTime(time).slice(from, to);
}

/** Return how many of the sorted `values` are at most `value`. */
function rank(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Read the rows, which come parents first, and give each its `depth` and its `end`. */
function readRows() {
  const rows = JSON.parse(byId("data").textContent).map((row, index) => ({
    note: "", status: "ok", events: [], ids: [], skills: [], details: {}, ...row, index,
    end: row.start + (row.duration ?? 0), holds: false, folded: false, matches: true,
  }));
  for (const row of rows) {
    row.parent = rows[row.parent];
    row.root = row.parent?.root ?? row;
    row.depth = row.parent ? row.parent.depth + 1 : 0;
  }
  for (const { parent, end, kind } of rows.toReversed()) {
    if (!parent) continue;
    parent.holds = true;
    if (parent.duration === undefined && kind !== "record") parent.end = Math.max(parent.end, end);
  }
  return rows;
}

/**
 * Give each row its place, `from` and `to`, on an axis where no idle stretch is longer than
 * `IDLE_MS`: a lunch break would leave no room for the work. `timeAt` leads back to the clock.
 */
function makeAxis(rows) {
  const [times, places] = [[], []];
  const work = rows.filter((row) => row.kind !== "session").sort((a, b) => a.start - b.start);
  for (const row of work) {
    const end = row.start + (row.duration ?? 0);
    if (!times.length || row.start > times.at(-1)) {
      const place = times.length ? places.at(-1) + Math.min(row.start - times.at(-1), IDLE_MS) : 0;
      times.push(row.start, row.start);
      places.push(place, place);
    }
    const more = Math.max(end - times.at(-1), 0);
    times[times.length - 1] += more;
    places[places.length - 1] += more;
  }
  const convert = (from, to) => (value) => {
    const i = Math.min(Math.max(rank(from, value), 1), from.length - 1);
    const share = (value - from[i - 1]) / (from[i] - from[i - 1] || 1);
    return to[i - 1] + Math.min(Math.max(share, 0), 1) * (to[i] - to[i - 1]);
  };
  const placeOf = convert(times, places);
  for (const row of rows) [row.from, row.to] = [placeOf(row.start), placeOf(row.end)];
  return { length: places.at(-1) || 1, timeAt: convert(places, times) };
}

/** Return the rows to show: those that fit `filter` and all that hold them, less what is folded. */
function shownRows(rows, filter) {
  const terms = termsOf(filter.text);
  const wanted = new Uint8Array(rows.length);
  for (const row of rows.toReversed()) {
    row.matches =
      (!filter.event || row.events.includes(filter.event)) &&
      (!filter.skill || row.skills.includes(filter.skill)) &&
      (!filter.trouble || isTrouble(row)) &&
      terms.every((term) => term.test(wordsOf(row)));
    wanted[row.index] ||= row.matches;
    if (row.parent) wanted[row.parent.index] ||= wanted[row.index];
  }
  for (const { parent, index } of rows) {
    if (parent && (parent.folded || !wanted[parent.index])) wanted[index] = 0;
  }
  return rows.filter((row) => wanted[row.index]);
}

/** A word may be part of a longer one. Quoted text must match whole. */
function termsOf(text) {
  return [...plain(text).matchAll(/"([^"]+)"|[^\s"]+/g)].map(([word, quoted]) => {
    const literal = (quoted ?? word).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    return new RegExp(quoted ? `(?<![\\w-])${literal}(?![\\w-]|\\.\\w)` : literal);
  });
}

/** Drop invisible marks, which nobody types in a search. */
const plain = (text) => text.toLowerCase().replace(/\p{Cf}/gu, "");

/** Return all that a row says, with each field as `name=value`. */
function wordsOf(row) {
  const lines = (value) => {
    if (!value || typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map(lines).join("\n");
    return Object.entries(value).map(([key, item]) => `${key}=${lines(item)}`).join("\n");
  };
  if (row.words) return row.words;
  // A field that nearly every row has must not make its name match them all.
  const { timestamp, event_id, session_id, turn_id, project, status, ...own } = row.details;
  const common = [event_id, session_id, turn_id, project];
  row.words = plain(lines([row.name, row.note, row.status, row.events, row.ids, common, own]));
  return row.words;
}
