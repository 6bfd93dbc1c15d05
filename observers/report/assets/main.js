// Wires the views to the filters, the links, the keyboard and the theme.

const rows = readRows();
const axis = makeAxis(rows);
const overview = new Overview(rows, axis, (place) => waterfall.jump(place));
const waterfall = new Waterfall(axis, refresh, (from, to) => overview.frame(from, to));
const turns = rows.filter((row) => row.kind === "turn" && row.holds);

const FIELDS = ["text", "event", "skill"];

const filters = () => ({
  ...Object.fromEntries(FIELDS.map((id) => [id, byId(id).value])),
  trouble: byId("trouble").checked,
});

function setFilters(wanted) {
  for (const id of FIELDS) byId(id).value = wanted[id] ?? "";
  byId("trouble").checked = Boolean(wanted.trouble);
  filtersChanged();
}

function filtersChanged() {
  for (const row of rows) row.folded = false; // A match must not be hidden in a folded row.
  refresh();
  overview.draw();
}

/** Keep the view in the browser's history, for Back and for a reload. */
function remember() {
  const view = { ...filters(), place: waterfall.notePlace(), chosen: waterfall.chosen?.index };
  history.replaceState({ ...view, rows: rows.length }, "");
}

/** Restore the view from the history, or else from the URL: filters, a row or a day. */
function restore() {
  const view = history.state;
  if (view?.rows === rows.length) {
    setFilters(view);
    if (waterfall.shown.includes(rows[view.chosen])) waterfall.choose(rows[view.chosen]);
    waterfall.goTo(view.place);
    return;
  }
  const wanted = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  setFilters(wanted);
  if (!location.hash) return;
  const fits = (row) =>
    wanted.day ? row.session && localTime(row.end).startsWith(wanted.day) : row.matches;
  const row = rows[wanted.at] ?? waterfall.shown.find(fits);
  if (waterfall.shown.includes(row)) waterfall.reveal(row);
  byId("timeline").scrollIntoView();
}

function refresh() {
  waterfall.show(shownRows(rows, filters()));
  const matching = rows.filter((row) => row.matches).length;
  const part = matching < rows.length ? `${matching.toLocaleString("en")} of ` : "";
  byId("count").value = `${part}${rows.length.toLocaleString("en")} rows`;
  byId("fold").textContent = turns.some((row) => row.folded) ? "Expand turns" : "Collapse turns";
}

function offer(id, key) {
  for (const value of [...new Set(rows.flatMap((row) => row[key]))].sort()) {
    byId(id).append(Object.assign(element("option", "", value), { value }));
  }
}

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const { dataset } = document.documentElement;
const isDark = () => (dataset.theme ? dataset.theme === "dark" : systemDark.matches);

function themeChanged() {
  byId("theme").ariaPressed = isDark();
  overview.draw();
}

systemDark.addEventListener("change", themeChanged);
byId("theme").addEventListener("click", () => {
  dataset.theme = isDark() ? "light" : "dark";
  themeChanged();
});
byId("filters").addEventListener("submit", (event) => {
  event.preventDefault();
  byId("rows").focus();
});
byId("filters").addEventListener("input", filtersChanged);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  remember();
  history.pushState(null, "", link.hash);
  restore();
});
addEventListener("popstate", restore);
addEventListener("beforeunload", remember);
byId("fold").addEventListener("click", () => {
  const fold = !turns.some((row) => row.folded);
  for (const row of turns) row.folded = fold;
  refresh();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("text")) {
    event.preventDefault();
    byId("text").select();
    byId("text").focus();
  } else if (event.key === "Escape" && event.target === byId("details")) {
    byId("rows").focus();
  }
});

byId("timeline").hidden = !rows.length;
offer("event", "events");
offer("skill", "skills");
showDetails(null);
restore();
if (byId("spending")) drawSpending(rows, axis);
document.querySelectorAll("table").forEach(makeSortable);
themeChanged();
