// The panel that says all that the journal has about one row.

const FIRST = [
  "error", "prompt", "command", "arguments", "output", "result", "diff", "response", "data",
  "traceback",
];
const SAID_ABOVE = ["status", "duration_ms", "timestamp"];
const CUT = /(\[cut: \d+ more [^\]]{0,80}\])/;

/** Write data as indented lines. JSON would put a command's whole output on one, in escapes. */
function outline(value) {
  if (!value || typeof value !== "object") return String(value);
  const lines = Object.entries(value).map(([key, item]) => {
    const text = outline(item);
    const name = Array.isArray(value) ? "-" : `${key}:`;
    const below = text.includes("\n") || (item && typeof item === "object");
    return below ? `${name}\n${text.replace(/^/gm, "  ")}` : `${name} ${text}`;
  });
  return lines.join("\n") || JSON.stringify(value);
}

function showDetails(row) {
  const panel = byId("details");
  panel.scrollTop = 0;
  if (!row) {
    panel.replaceChildren(
      element("p", "none", "Choose a row to see its details."),
      element("p", "none", "↑ ↓ move, ← → fold, Enter for details."),
    );
    return;
  }
  const title = element("h3", "", row.kind === "session" ? "Session" : row.name);
  if (row.status !== "ok") title.append(element("span", `badge ${row.status}`, row.status));
  const list = element("dl");
  const add = (name, value, long = false) => {
    if (value === undefined || value === "") return;
    const text = typeof value === "string" ? value : outline(value);
    const className = long || typeof value === "object" || text.includes("\n") ? "long" : "";
    const said = element("dd", className);
    said.dataset.name = name;
    said.append(...text.split(CUT).map((part, n) => (n % 2 ? element("mark", "", part) : part)));
    list.append(element("dt", className, name), said);
  };
  add("started", localTime(row.start));
  if (tookOf(row) !== undefined) add("took", formatDuration(tookOf(row)));
  if (row.kind === "model") add("cost", row.cost === undefined ? "unknown" : formatCost(row.cost));
  for (const name of FIRST) add(name, row.details[name], true);
  for (const [name, value] of Object.entries(row.details)) {
    if (!FIRST.includes(name) && !SAID_ABOVE.includes(name) && !row.ids.includes(value)) {
      add(name, value);
    }
  }
  add("seen by", row.skills.join(", "));
  add("events", row.events.map((name, n) => `${name}\n  ${row.ids[n]}`).join("\n"));
  panel.replaceChildren(title, list);
}
