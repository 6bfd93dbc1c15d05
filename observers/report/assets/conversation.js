// A session as it was held: each prompt, the calls, the files changed and the answer.

/** A turn with more calls than this lists them only when asked. */
const MAX_OPEN_CALLS = 8;
/** Calls are listed unasked for at most this many turns, so that a long session opens quickly. */
const MAX_OPEN_TURNS = 40;

function resumeBox(command) {
  const code = element("code", "", command);
  const copy = element("button", "", "Copy");
  copy.ariaLabel = "Copy the command that resumes this session";
  copy.addEventListener("click", async () => {
    getSelection().selectAllChildren(code); // If the clipboard is refused, Ctrl-C still works.
    await navigator.clipboard.writeText(command);
    copy.textContent = "Copied";
  });
  const box = element("p", "resume");
  box.append(code, copy);
  return box;
}

/** Return the turns of a session. With `marking`, those that fit the filters are marked. */
function conversationOf(session, marking) {
  const parts = [];
  for (const row of session.inner) {
    // Calls outside any turn are listed together, where they happened.
    if (row.kind === "turn") parts.push({ turn: row, rows: descendants(row) });
    else if (parts.length && !parts.at(-1).turn) parts.at(-1).rows.push(row, ...descendants(row));
    else parts.push({ rows: [row, ...descendants(row)] });
  }
  const fits = ({ turn, rows }) => turn?.matches || rows.some((row) => row.matches);
  const found = new Set(marking ? parts.filter(fits) : []);
  const opened = new Set((found.size ? [...found] : parts).slice(0, MAX_OPEN_TURNS));
  const list = element("ol", "conversation");
  list.ariaLabel = "Conversation";
  for (const part of parts) {
    const { turn, rows } = part;
    const item = element("li", found.has(part) && found.size < parts.length ? "match" : "");
    if (turn) item.append(...promptLines(turn));
    const calls = rows.filter((row) => row.kind === "tool" || row.kind === "agent");
    const sought = marking && calls.some((row) => row.matches);
    const open = opened.has(part) && (calls.length <= MAX_OPEN_CALLS || sought);
    if (calls.length) item.append(callBox(calls, open));
    item.append(...changedLines(rows), ...(turn ? answerLines(turn) : []));
    if (item.children.length) list.append(item);
  }
  return list;
}

const descendants = (row) => row.inner.flatMap((inner) => [inner, ...descendants(inner)]);

function promptLines(turn) {
  const took = turn.duration === undefined ? "" : formatDuration(turn.duration);
  const head = element("p", "when");
  const facts = [took, turn.details.cost].filter(Boolean).map((fact) => ` · ${fact}`);
  head.append(linkTo(turn, formatDate(turn.start)), ...facts, ...badgeOf(turn));
  if (turn.details.origin === "agent") {
    const isEmpty = turn.details.inferred && !turn.inner.length && !turn.details.response;
    const note = isEmpty ? "Work in the background ended." : "The agent went on.";
    return [head, element("p", "none", note)];
  }
  return [head, markCuts(element("p", "prompt"), turn.details.prompt ?? "(no prompt)")];
}

function answerLines({ details }) {
  return ["response", "error"]
    .filter((name) => name in details)
    .map((name) => markCuts(element("p", name), outline(details[name])));
}

function callBox(calls, open) {
  const box = element("details");
  const count = calls.filter((row) => row.kind === "tool").length;
  const summary = count ? `${count} tool call${count === 1 ? "" : "s"}` : "Sub-agents";
  box.append(element("summary", "", summary));
  const fill = () => {
    for (const row of calls) {
      const line = element("p", "call");
      line.style.paddingLeft = `${Math.min(row.depth - calls[0].depth, MAX_INDENT) * 10}px`;
      line.append(linkTo(row, row.name), ...badgeOf(row), noteOf(row));
      box.append(line);
    }
  };
  box.open = open;
  if (open) fill();
  else box.addEventListener("toggle", fill, { once: true });
  return box;
}

function changedLines(rows) {
  const edits = new Map(rows.filter((row) => row.groups.file).map((row) => [row.groups.file, row]));
  return [...edits.values()].map((row) => {
    const line = element("p", "call");
    line.append(linkTo(row, "Changed"), noteOf(row));
    return line;
  });
}
