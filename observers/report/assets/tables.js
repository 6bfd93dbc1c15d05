// A click on a column's name sorts by it, and another reverses the order.

function makeSortable(table) {
  const heads = [...table.tHead.rows[0].cells];
  const [body] = table.tBodies;
  const lines = [...body.rows];
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  table.tHead.addEventListener("click", (event) => {
    const head = event.target.closest("th");
    if (!head) return;
    const cellOf = (line) => line.cells[head.cellIndex];
    const numeric = lines.some((line) => "value" in cellOf(line).dataset);
    const down = head.ariaSort ? head.ariaSort === "ascending" : numeric;
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = down ? "descending" : "ascending";
    const keyed = lines.map((line) => {
      const cell = cellOf(line);
      const key = numeric ? Number(cell.dataset.value) : cell.textContent;
      // Whichever way it goes, rows with no value come after the others, and a sum comes last.
      const blank = Number.isNaN(key) || cell.matches(".blank");
      return { line, key, last: line.matches(".sum") ? 2 : Number(blank) };
    });
    const order = (a, b) => (numeric ? a - b || 0 : compare(a, b)) * (down ? -1 : 1);
    keyed.sort((a, b) => a.last - b.last || order(a.key, b.key));
    body.replaceChildren();
    for (const { line } of keyed) body.append(line);
    table.parentElement.scrollTop = 0;
  });
}
