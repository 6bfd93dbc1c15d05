// Which rows fit the filters.

const WITHHELD = "[content off]";
/** The filters that only a link sets: a day, or one of a row's `groups`. Each has a label. */
const GROUPS = {
  day: "Day", project: "Project", tool: "Tool", model: "Model", file: "File", used: "Skill",
  permission: "Permissions of", request: "Requests for",
};

/** Remove the differences of case and Unicode form, exactly as `observers search` does. */
const foldText = (text) =>
  text.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase().replaceAll("ς", "σ")
    .normalize("NFKC").replaceAll("i\u0307", "i");

const asText = (value) => (typeof value === "object" ? JSON.stringify(value) : value);

const promptOf = (row) =>
  row.kind === "turn" && row.details.origin !== "agent" ? row.details.prompt : undefined;

/** For each choice of where to look: the values of a row that the text filter reads. */
const SCOPES = {
  prompts: (row) => [promptOf(row)],
  conversation: (row) => [
    promptOf(row),
    row.kind === "turn" ? asText(row.details.response) : undefined,
    row.kind === "tool" ? row.details.command : undefined,
    row.groups.file,
  ],
  // What nearly every row has must not make them all match.
  "": ({ kind, name, note, status, details }) => {
    const { timestamp, event_id, session_id, turn_id, project, origin, resume, ...own } = details;
    if (kind === "session") return [name, note, session_id, project, Object.values(own)];
    return [kind === "turn" ? "" : name, note, status === "ok" ? "" : status, Object.values(own)];
  },
};

/** Write data as text, with a line for each value, so that no match runs from one to the next. */
function linesOf(value) {
  if (value === undefined || value === null || value === WITHHELD) return "";
  if (typeof value !== "object") return String(value).replace(CUT, " ⋯ ");
  if (Array.isArray(value)) return value.map(linesOf).join("\n");
  return Object.entries(value).map(([key, item]) => `${key}: ${linesOf(item)}`).join("\n");
}

function hasText(row, filter, folded) {
  const scope = filter.scope ?? "";
  row.texts[scope] ??= foldText(linesOf(SCOPES[scope](row)));
  return row.texts[scope].includes(folded) || (!scope && row.ids.includes(filter.text));
}

/** A model call counts on the day on which it ended, as its cost does. */
function dayOf(row) {
  row.day ??= localTime(row.kind === "model" ? row.end : row.start).slice(0, 10);
  return row.day;
}

/** Return the rows to show: those that fit `filter` and all that hold them, less what is folded. */
function shownRows(rows, filter) {
  const folded = foldText(filter.text ?? "");
  const groups = Object.keys(GROUPS).filter((name) => name in filter);
  const groupOf = (row, name) =>
    name === "day" ? dayOf(row) : (row.groups[name] ?? row.root.groups[name]);
  const wanted = new Uint8Array(rows.length);
  for (const row of rows.toReversed()) {
    row.matches =
      (!filter.event || row.events.includes(filter.event)) &&
      (!filter.skill || row.skills.includes(filter.skill)) &&
      (!filter.trouble || isTrouble(row)) &&
      groups.every((name) => groupOf(row, name) === filter[name]) &&
      (!folded || hasText(row, filter, folded));
    wanted[row.index] ||= row.matches;
    if (row.parent) wanted[row.parent.index] ||= wanted[row.index];
  }
  for (const { parent, index } of rows) {
    if (parent && (parent.folded || !wanted[parent.index])) wanted[index] = 0;
  }
  return rows.filter((row) => wanted[row.index]);
}

/** The form of filters. Its value has only those that are set, each as text. */
class FilterForm {
  static FIELDS = ["text", "scope", "event", "skill"];

  constructor(rows, changed) {
    this.groups = {};
    this.changed = changed;
    for (const [id, key] of [["event", "events"], ["skill", "skills"]]) {
      for (const value of [...new Set(rows.flatMap((row) => row[key]))].sort()) {
        byId(id).append(Object.assign(element("option", "", value), { value }));
      }
    }
    byId("filters").addEventListener("input", changed);
  }

  get value() {
    const fields = FilterForm.FIELDS.map((id) => [id, byId(id).value]);
    fields.push(["trouble", byId("trouble").checked ? "1" : ""]);
    return { ...Object.fromEntries(fields.filter(([, value]) => value)), ...this.groups };
  }

  set value(wanted) {
    for (const id of FilterForm.FIELDS) {
      byId(id).value = wanted[id] ?? "";
      if (byId(id).selectedIndex < 0) byId(id).value = "";
    }
    byId("trouble").checked = Boolean(wanted.trouble);
    const names = Object.keys(GROUPS).filter((name) => name in wanted);
    this.groups = Object.fromEntries(names.map((name) => [name, wanted[name]]));
    byId("chips").replaceChildren(...names.map((name) => this.chip(name)));
  }

  chip(name) {
    const chip = element("button", "chip", `${GROUPS[name]}: ${this.groups[name] || "-"}`);
    Object.assign(chip, { type: "button", title: "Remove this filter" });
    chip.addEventListener("click", () => {
      delete this.groups[name];
      chip.remove();
      byId("text").focus({ preventScroll: true });
      this.changed();
    });
    return chip;
  }
}
