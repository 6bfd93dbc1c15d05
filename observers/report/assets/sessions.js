// The Sessions table follows the filters. For one day, it shows what each cost on that day.

class SessionsTable {
  constructor(sortable, rows) {
    this.sortable = sortable;
    this.head = sortable.heads.find((head) => head.dataset.name === "Cost");
    this.day = undefined;
    const roots = new Map(rows.filter((row) => !row.parent).map((row) => [row.session, row]));
    this.sessions = sortable.lines.map((line) => {
      const id = decodeURIComponent(line.dataset.session);
      const cell = line.cells[this.head.cellIndex];
      return { id, line, cell, root: roots.get(id), whole: [cell.textContent, cell.dataset.value] };
    });
  }

  /** `shown` are the rows of the timeline that the filter leaves. */
  narrow(filter, shown) {
    const spent = Object.hasOwn(DATA.days, filter.day) ? DATA.days[filter.day] : [];
    const costs = new Map(spent.map(([id, ...cost]) => [id, cost]));
    if (filter.day !== this.day) this.showCosts(filter.day, costs);
    const { day, text = "", scope, ...others } = filter;
    const roots = new Set(shown.filter((row) => !row.parent));
    const fits = ({ id, line, root }) => {
      if (roots.has(root)) return true;
      if (Object.keys(others).length || (day && !costs.has(id))) return false;
      // Of a pruned session there is only its row here, and its cost by day.
      const prompt = line.querySelector(".lead").textContent;
      return !text || (!root && foldText(prompt).includes(foldText(text)));
    };
    for (const session of this.sessions) session.line.hidden = !fits(session);
    const count = this.sessions.filter(({ line }) => !line.hidden).length;
    byId("sessions-count").textContent = partOf(count, this.sessions.length);
    const notes = count ? [] : ["No session matches."];
    if (costs.has(null)) notes.push(`Calls outside any session cost ${costs.get(null)[0]}.`);
    byId("sessions-note").textContent = notes.join(" ");
  }

  showCosts(day, costs) {
    this.day = day;
    const label = day ? `Cost on ${day}` : "Cost";
    this.head.firstElementChild.textContent = label;
    for (const { id, cell, whole } of this.sessions) {
      const [text, value] = day ? (costs.get(id) ?? ["-"]) : whole;
      cell.textContent = text;
      cell.title = day ? `The whole session: ${whole[0]}` : "";
      cell.classList.toggle("blank", text === "-");
      if (value === undefined || value === null) delete cell.dataset.value;
      else cell.dataset.value = value;
    }
    this.sortable.sortBy(this.sortable.sort);
  }
}
