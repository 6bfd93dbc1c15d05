// The panel that says all that the journal has about one row.

const FIRST = [
  "error", "prompt", "command", "arguments", "output", "result", "diff", "response", "data",
  "traceback",
];
const SAID_ABOVE = ["status", "duration_ms", "timestamp", "resume"];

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

/** Append a text to an element, with its marks of what was cut set apart. */
function markCuts(into, text) {
  into.append(...text.split(CUT).map((part, n) => (n % 2 ? element("mark", "", part) : part)));
  return into;
}

/** With `marking`, a conversation opens at the first turn that fits the filters. */
function showDetails(row, marking = false) {
  const panel = byId("details");
  panel.classList.toggle("empty", !row);
  panel.scrollTop = 0;
  if (!row) {
    const hint = "Choose a row to see its details, or a session to read it.";
    panel.replaceChildren(element("p", "none", `${hint} ↑ ↓ move, ← → fold, Enter for details.`));
  } else if (row.kind === "session") {
    panel.replaceChildren(element("h3", "", "Session"), element("p", "none", row.note));
    if (row.details.resume) panel.append(resumeBox(row.details.resume));
    panel.append(conversationOf(row, marking), fieldsOf(row));
    const match = panel.querySelector(".match");
    const covered = panel.querySelector(".resume")?.offsetHeight ?? 0;
    if (match?.previousSibling) panel.scrollTop = match.offsetTop - covered;
  } else {
    const title = element("h3", "", row.name);
    title.append(...badgeOf(row));
    const back = element("p", "none");
    back.append(linkTo(row.root, "Read the conversation"));
    panel.replaceChildren(title, back, fieldsOf(row));
  }
}

function fieldsOf(row) {
  const list = element("dl");
  const add = (name, value, long = false) => {
    if (value === undefined || value === "") return;
    const text = typeof value === "string" ? value : outline(value);
    const className = long || typeof value === "object" || text.includes("\n") ? "long" : "";
    const said = element("dd", className);
    said.dataset.name = name;
    list.append(element("dt", className, name), markCuts(said, text));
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
  return list;
}
