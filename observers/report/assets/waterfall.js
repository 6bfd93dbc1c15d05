// The waterfall. Only the rows in view are in the document, and the axis follows them, so a
// call of 20 ms is as plain to see in the third hour as in the first minute.

const ROW_PX = 24;
const MAX_INDENT = 8;
const DIGIT_PX = 7;
const MARGIN = 0.025;

class Waterfall {
  /**
   * `refold` is called when a row is folded or unfolded, `frame` with each new view, and `chose`
   * with the chosen row, or with null when there is none any more.
   */
  constructor(axis, { refold, frame, chose }) {
    Object.assign(this, { axis, refold, frame, chose, shown: [], chosen: null, drawn: new Map() });
    this.list = byId("rows");
    this.ruler = byId("ruler").querySelector(".lane");
    // The user's place: a row's index and how far down it stands. It survives a filter that hides
    // that row, so only the user moves it. `placeScrollTop` is the matching scroll position.
    this.place = { index: 0, down: 0 };
    this.placeScrollTop = 0;
    this.list.addEventListener("scroll", () => this.draw(), { passive: true });
    this.list.addEventListener("click", (event) => this.click(event));
    this.list.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.draw()).observe(this.list);
  }

  show(shown) {
    this.notePlace();
    this.shown = shown;
    if (this.chosen && !shown.includes(this.chosen)) {
      this.chosen = null;
      this.chose(null);
    }
    this.drawn.clear();
    byId("all-rows").replaceChildren();
    byId("all-rows").style.height = `${shown.length * ROW_PX}px`;
    this.goTo(this.place);
  }

  goTo(place) {
    this.place = place;
    const at = this.shown.findIndex((row) => row.index >= place.index);
    this.list.scrollTop = (at < 0 ? this.shown.length : at) * ROW_PX - place.down;
    this.placeScrollTop = this.list.scrollTop;
    this.draw();
  }

  /** Return the user's place, which is the chosen row while that is in view, or else the first. */
  notePlace(moved = this.list.scrollTop !== this.placeScrollTop) {
    if (!moved || !this.shown.length) return this.place;
    const { scrollTop, clientHeight } = this.list;
    const down = (at) => at * ROW_PX - scrollTop;
    let at = this.shown.indexOf(this.chosen);
    if (at < 0 || down(at) < 0 || down(at) >= clientHeight) at = this.firstInView();
    this.placeScrollTop = scrollTop;
    this.place = { index: this.shown[at].index, down: down(at) };
    return this.place;
  }

  firstInView() {
    return Math.min(Math.ceil(this.list.scrollTop / ROW_PX), this.shown.length - 1);
  }

  /** Choose the work that begins nearest to a place on the axis. */
  jump(place) {
    const away = (row) => Math.abs(row.from - place);
    const nearest = this.shown.reduce((a, b) => (away(b) < away(a) ? b : a), this.shown[0]);
    if (nearest) this.reveal(nearest);
  }

  /** Choose a row from outside the waterfall, and take the keyboard focus. */
  reveal(row) {
    this.goTo({ index: row.index, down: row.parent ? this.list.clientHeight / 3 : 0 });
    this.choose(row);
    this.list.focus({ preventScroll: true });
  }

  choose(row) {
    this.chosen = row;
    const top = this.shown.indexOf(row) * ROW_PX;
    const lowest = top + ROW_PX - this.list.clientHeight;
    this.list.scrollTop = Math.min(Math.max(this.list.scrollTop, lowest), top);
    this.notePlace(true);
    this.chose(row);
    this.draw();
  }

  fold(row, folded) {
    row.folded = folded;
    this.refold();
  }

  click(event) {
    const row = this.shown[event.target.closest(".row")?.dataset.at];
    if (!row) return;
    this.choose(row);
    if (row.inner.length && event.target.matches(".twist")) this.fold(row, !row.folded);
  }

  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || !this.shown.length) return;
    const at = this.shown.indexOf(this.chosen);
    const row = this.shown[at];
    const page = Math.floor(this.list.clientHeight / ROW_PX) - 1;
    const go = (to) => this.choose(this.shown[Math.min(Math.max(to, 0), this.shown.length - 1)]);
    const step = (by) => go(row ? at + by : this.firstInView());
    const open = row?.inner.length && !row.folded;
    const action = {
      ArrowDown: () => step(1),
      ArrowUp: () => step(-1),
      PageDown: () => step(page),
      PageUp: () => step(-page),
      Home: () => go(0),
      End: () => go(Infinity),
      ArrowLeft: () => (open ? this.fold(row, true) : row?.parent && this.choose(row.parent)),
      ArrowRight: () => (row?.folded ? this.fold(row, false) : open && go(at + 1)),
      Enter: () => (row ? byId("details").focus() : step(0)),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  draw() {
    const first = Math.floor(this.list.scrollTop / ROW_PX);
    const inView = this.shown.slice(first, first + Math.ceil(this.list.clientHeight / ROW_PX) + 1);
    const [from, to] = extentOf(inView);
    const drawn = new Map(inView.map((row, i) => [row, this.drawn.get(row) ?? line(row, first + i)]));
    // A line that stays in view stays in the document, or a click on it would be lost.
    for (const [row, old] of this.drawn) if (!drawn.has(row)) old.remove();
    let next = null;
    for (const [row, made] of [...drawn].reverse()) {
      if (!made.isConnected) byId("all-rows").insertBefore(made, next);
      made.ariaSelected = row === this.chosen;
      place(made.querySelector(".bar"), row, from, to);
      next = made;
    }
    this.drawn = drawn;
    this.list.setAttribute("aria-activedescendant", drawn.get(this.chosen)?.id ?? "");
    if (inView.length) this.drawRuler(from, to);
    else this.ruler.replaceChildren();
    // A session's own row may have begun on an earlier day than the rows below it.
    const top = inView.find((row) => row.parent) ?? inView[0];
    const within = top ? [dayOf(top), top.root.name] : [];
    byId("within").textContent = within.join(" · ");
    this.frame(from, to);
  }

  drawRuler(from, to) {
    // The margins lie in idle time, where a step of the axis may be hours.
    const margin = ((to - from) * MARGIN) / (1 + 2 * MARGIN);
    const timeAt = (place) => this.axis.timeAt(Math.max(place, from + margin));
    const range = timeAt(to - margin) - timeAt(from);
    const tickWidth = formatTime(timeAt(from), range).length * DIGIT_PX;
    const fitsFour = this.ruler.clientWidth / 4 > tickWidth;
    const ticks = (fitsFour ? [0, 0.25, 0.5, 0.75] : [0, 0.5]).map((share) => {
      const time = timeAt(from + share * (to - from));
      const tick = element("span", "", formatTime(time, range));
      tick.style.left = percent(share);
      return tick;
    });
    this.ruler.replaceChildren(...ticks);
  }
}

/** An unfolded row with much work in it need not fit the axis. A session has no bar. */
const mayOverrun = (row) =>
  row.kind === "session" ||
  (row.inner.length > 0 && !row.folded && ["turn", "agent"].includes(row.kind));

/** Return the stretch of the axis that some rows need. */
function extentOf(rows) {
  if (!rows.length) return [0, 0];
  const barred = rows.filter((row) => row.kind !== "session");
  const from = Math.min(...(barred.length ? barred : rows).map((row) => row.from));
  const to = Math.max(...rows.map((row) => (mayOverrun(row) ? row.from : row.to)));
  const margin = Math.max(to - from, 1) * MARGIN;
  return [from - margin, to + margin];
}

function line(row, at) {
  const made = element("div", `row ${row.kind} ${row.status}${row.matches ? "" : " context"}`);
  Object.assign(made, { id: `row-${row.index}`, role: "treeitem", ariaLevel: row.depth + 1 });
  Object.assign(made.style, { top: `${at * ROW_PX}px`, height: `${ROW_PX}px` });
  made.dataset.at = at;
  if (row.inner.length) made.ariaExpanded = !row.folded;
  const label = element("span", "label");
  label.style.paddingLeft = `calc(8px + ${Math.min(row.depth, MAX_INDENT)} * var(--indent, 12px))`;
  label.append(element("span", "twist"), element("span", "name", row.name.slice(0, 200)));
  label.append(...badgeOf(row), noteOf(row));
  const timed = tookOf(row) !== undefined;
  const lane = element("span", "lane");
  lane.append(element("span", `bar ${timed ? "" : row.to > row.from ? "untimed" : "point"}`));
  made.append(label, lane, element("span", "took", timed ? formatDuration(tookOf(row)) : ""));
  return made;
}

function place(bar, row, from, to) {
  const share = (x) => Math.min(Math.max((x - from) / (to - from), -0.01), 1.01);
  bar.style.left = percent(share(row.from));
  if (!bar.matches(".point")) bar.style.width = percent(share(row.to) - share(row.from));
}
