// Wires the views to the filters, the keyboard and the theme.

const rows = readRows();
const axis = makeAxis(rows);
const overview = new Overview(rows, axis, (place) => waterfall.jump(place));
const waterfall = new Waterfall(axis, refresh, (from, to) => overview.frame(from, to));
const turns = rows.filter((row) => row.kind === "turn" && row.holds);

function refresh() {
  const [text, event, skill] = ["text", "event", "skill"].map((id) => byId(id).value);
  waterfall.show(shownRows(rows, { text, event, skill, trouble: byId("trouble").checked }));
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
byId("filters").addEventListener("input", () => {
  for (const row of rows) row.folded = false; // What was asked for must not be out of sight.
  byId("rows").scrollTop = 0;
  refresh();
  overview.draw();
});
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
refresh();
showDetails(null);
drawSpending(rows, axis);
themeChanged();
