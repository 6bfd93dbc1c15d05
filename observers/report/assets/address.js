// The view as the page's address. A row is named by ids, which outlast a rewritten page.
//
// A view is `{ filter, sorts, chosen }`. `sorts` has `[column, order]` by table, and `chosen` is
// a row's address.

/** Return `{ session, at }`. A session's own row has no `at`. */
function addressOf(row) {
  const session = row.session ?? "";
  return row.parent ? { session, at: row.record_id ?? row.ids[0] } : { session };
}

function rowAt(rows, address) {
  if (!address) return undefined;
  const { session, at } = address;
  const fits = (row) => (at ? row.record_id === at || row.ids.includes(at) : !row.parent);
  return rows.find((row) => (row.session ?? "") === session && fits(row));
}

function linkTo(row, text) {
  const href = `#${new URLSearchParams(addressOf(row))}`;
  return Object.assign(element("a", "", text), { href });
}

function hashOf({ filter, sorts, chosen }) {
  const query = new URLSearchParams({ ...filter, ...chosen });
  for (const [table, sort] of Object.entries(sorts)) {
    query.append("sort", [table, ...sort].join(":"));
  }
  return `#${query}`;
}

function viewOf(hash) {
  const query = new URLSearchParams(hash.slice(1));
  const { session = "", at, sort, ...filter } = Object.fromEntries(query);
  const listed = query.getAll("sort").map((text) => text.split(":"));
  const sorts = Object.fromEntries(listed.map(([table, ...order]) => [table, order]));
  if (filter.day) sorts.Sessions ??= ["Cost", "descending"];
  const chosen = at ? { session, at } : query.has("session") ? { session } : undefined;
  return { filter, sorts, chosen };
}
