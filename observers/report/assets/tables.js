// A click on a column's name sorts by it, and another reverses the order.

const { compare } = new Intl.Collator(undefined, { numeric: true });

class SortableTable {
  /** `changed` is called when the user has sorted it. */
  constructor(table, changed) {
    this.table = table;
    this.name = table.ariaLabel;
    this.heads = [...table.tHead.rows[0].cells];
    /** In the order in which they were written. */
    this.lines = [...table.tBodies[0].rows];
    /** `[column, order]`, or undefined while it is not sorted. */
    this.sort = undefined;
    table.tHead.addEventListener("click", (event) => {
      const head = event.target.closest("th");
      if (!head) return;
      const down = head.ariaSort ? head.ariaSort === "ascending" : this.isNumeric(head);
      this.sortBy([head.dataset.name, down ? "descending" : "ascending"]);
      changed();
    });
  }

  isNumeric(head) {
    return this.lines.some((line) => "value" in line.cells[head.cellIndex].dataset);
  }

  sortBy(sort) {
    const head = this.heads.find((each) => each.dataset.name === sort?.[0]);
    if (!head && !this.sort) return;
    this.sort = head && sort;
    for (const each of this.heads) each.ariaSort = each === head ? sort[1] : null;
    const [body] = this.table.tBodies;
    body.replaceChildren();
    for (const line of head ? this.sorted(head) : this.lines) body.append(line);
    this.table.parentElement.scrollTop = 0;
  }

  sorted(head) {
    const numeric = this.isNumeric(head);
    const keyed = this.lines.map((line) => {
      const cell = line.cells[head.cellIndex];
      const key = numeric ? Number(cell.dataset.value) : cell.textContent;
      // Whichever way it goes, rows with no value come after the others, and a sum comes last.
      const blank = Number.isNaN(key) || cell.matches(".blank");
      return { line, key, last: line.matches(".sum") ? 2 : Number(blank) };
    });
    const sign = head.ariaSort === "descending" ? -1 : 1;
    const order = (a, b) => (numeric ? a - b || 0 : compare(a, b)) * sign;
    return keyed.sort((a, b) => a.last - b.last || order(a.key, b.key)).map(({ line }) => line);
  }
}
