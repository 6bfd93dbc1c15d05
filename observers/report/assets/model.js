// The rows, the axis of time that every view shares, and the formatting functions.
// Text from events reaches the page through `element` alone, and so only ever as text.

const IDLE_MS = 3000;
/** Our mark of what was cut from a long text. */
const CUT = /(\[cut: \d+ more [^\]]{0,80}\])/g;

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

/** Return `12 of 30`, or `30` for all of them. */
const partOf = (part, all) =>
  `${part < all ? `${part.toLocaleString("en")} of ` : ""}${all.toLocaleString("en")}`;

/** Return a list with the badge of a row's status, which is empty if all went well. */
const badgeOf = ({ status }) =>
  status === "ok" ? [] : [element("span", `badge ${status}`, status)];

function noteOf(row) {
  const note = element("span", row.target_is_path && row.note === row.target ? "note path" : "note");
  note.append(element("bdi", "", row.note));
  return note;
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

const DATA = JSON.parse(byId("data").textContent);

/** Return `2026-03-02 09:30:05.210`, in the zone of the tables and not in the browser's. */
function localTime(time) {
  const { offsets } = DATA;
  const [, offset = 0] = offsets.findLast(([since]) => since <= time) ?? offsets[0] ?? [];
  return new Date(time + offset).toISOString().replace("T", " ").slice(0, -1);
}

/** Return `03-02 09:30`, with the year unless the page was written in it. */
const formatDate = (time) => localTime(time).slice(0, 16).replace(`${DATA.year}-`, "");

/** Write a time as finely as suits an axis that is `range` milliseconds long. */
const formatTime = (time, range) =>
  range > 12 * 3600e3 ? formatDate(time) : localTime(time).slice(11, range > 8000 ? 19 : 23);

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

/** Read the rows, which come parents first. Give each its `depth`, `end` and `inner` rows. */
function readRows() {
  const rows = DATA.rows.map((row, index) => ({
    note: "", status: "ok", events: [], ids: [], skills: [], groups: {}, details: {}, ...row, index,
    end: row.start + (row.duration ?? 0), inner: [], texts: {}, folded: false, matches: true,
  }));
  for (const row of rows) {
    row.note = [row.note, row.target].filter(Boolean).join(" · ");
    row.parent = rows[row.parent];
    row.parent?.inner.push(row);
    row.root = row.parent?.root ?? row;
    row.depth = row.parent ? row.parent.depth + 1 : 0;
  }
  for (const { parent, end, kind } of rows.toReversed()) {
    if (!parent) continue;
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
