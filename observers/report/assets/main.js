// Wires the views to the filters, the links, the browser's history and the keyboard.

/** Browsers limit how often a page may change its address. */
const REMEMBER_MS = 400;

const rows = readRows();
const axis = makeAxis(rows);
const form = new FilterForm(rows, () => {
  filtersChanged();
  rememberSoon();
});
const overview = new Overview(rows, axis, (place) => waterfall.jump(place));
const waterfall = new Waterfall(axis, {
  refold: refresh,
  frame: (from, to) => overview.frame(from, to),
  chose(row) {
    showDetails(row, isFiltered());
    rememberSoon();
  },
});
const turns = rows.filter((row) => row.kind === "turn" && row.inner.length);
const tables = [...document.querySelectorAll("table")].map((t) => new SortableTable(t, remember));
const sessionList = tables.find((table) => table.name === "Sessions");
const sessions = sessionList && new SessionsTable(sessionList, rows);
let rememberTimer;

const isFiltered = () => Object.keys(form.value).some((name) => name !== "scope");

function filtersChanged() {
  for (const row of rows) row.folded = false; // A match must not be hidden in a folded row.
  byId("missing").hidden = true;
  refresh();
  sessions?.narrow(form.value, waterfall.shown);
  if (waterfall.chosen?.kind === "session") showDetails(waterfall.chosen, isFiltered());
  overview.draw();
}

function refresh() {
  waterfall.show(shownRows(rows, form.value));
  byId("count").value = `${partOf(rows.filter((row) => row.matches).length, rows.length)} rows`;
  byId("fold").textContent = turns.some((row) => row.folded) ? "Expand turns" : "Collapse turns";
}

function currentView() {
  const sorted = tables.filter((table) => table.sort).map((table) => [table.name, table.sort]);
  const chosen = waterfall.chosen ? addressOf(waterfall.chosen) : undefined;
  return { filter: form.value, sorts: Object.fromEntries(sorted), chosen };
}

/** Keep the view in the address and in the browser's history, for Back and for a reload. */
function remember() {
  clearTimeout(rememberTimer);
  const view = currentView();
  const { index, down } = waterfall.notePlace();
  const place = rows[index] && { address: addressOf(rows[index]), down };
  history.replaceState({ view, place }, "", hashOf(view));
}

function rememberSoon() {
  clearTimeout(rememberTimer);
  rememberTimer = setTimeout(remember, REMEMBER_MS);
}

/** Restore the view from the history, or else go to what the address names. */
function restore() {
  const view = history.state?.view ?? viewOf(location.hash);
  form.value = view.filter;
  waterfall.chosen = null;
  showDetails(null);
  filtersChanged();
  for (const table of tables) table.sortBy(view.sorts[table.name]);
  const row = rowAt(rows, view.chosen);
  byId("missing").hidden = !view.chosen || Boolean(row);
  if (history.state?.view) {
    if (waterfall.shown.includes(row)) waterfall.choose(row);
    const { address, down } = history.state.place ?? {};
    const first = rowAt(rows, address);
    if (first) waterfall.goTo({ index: first.index, down });
  } else {
    arrive(view, row);
  }
}

function arrive(view, row) {
  if (view.chosen && !row) {
    byId("find").scrollIntoView();
  } else if (!row && view.filter.day && sessions) {
    waterfall.goTo({ index: 0, down: 0 });
    byId("find").scrollIntoView();
    sessionList.table.parentElement.focus({ preventScroll: true });
  } else if (row || isFiltered()) {
    const target = row ?? waterfall.shown.find((each) => each.matches);
    if (waterfall.shown.includes(target)) waterfall.reveal(target);
    byId("timeline").scrollIntoView();
    // On a narrow screen, the conversation is below the waterfall.
    if (row?.kind === "session") byId("details").scrollIntoView({ block: "nearest" });
  } else if (!sessions) {
    const only = rows.find((each) => each.session && !each.parent);
    if (only) waterfall.choose(only);
  }
}

function follow(link) {
  const [now, wanted] = [currentView(), viewOf(link.hash)];
  // A session that the filters found opens with them, at the day or the words that were sought.
  if (sessionList?.table.contains(link)) wanted.filter = now.filter;
  remember();
  history.pushState(null, "", hashOf({ ...wanted, sorts: { ...now.sorts, ...wanted.sorts } }));
  restore();
}

/** From the details go back to the rows. From any other box, go to the end of its card. */
function leaveBox(focused) {
  if (focused.closest("#details")) {
    byId("rows").focus();
  } else if (focused.closest(".scroll, #rows")) {
    focused.closest(".card").querySelector(".exit").focus({ preventScroll: true });
  }
}

byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("fold").addEventListener("click", () => {
  const fold = !turns.some((row) => row.folded);
  for (const row of turns) row.folded = fold;
  refresh();
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  follow(link);
});
document.addEventListener("keydown", (event) => {
  if (event.target === byId("text")) {
    if (event.key === "Enter") byId("rows").focus();
  } else if (event.key === "/") {
    event.preventDefault();
    byId("text").select();
    byId("text").focus();
  } else if (event.key === "Escape") {
    leaveBox(event.target);
  }
});
addEventListener("popstate", restore);
addEventListener("beforeunload", remember);

byId("timeline").hidden = !rows.length;
byId("filters").hidden = !rows.length && !sessions;
startTheme(() => overview.draw());
restore();
if (byId("spending")) drawSpending(rows, axis);
