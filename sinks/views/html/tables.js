// The blocks of sinks/views/page.c as cards. Their tables sort, follow the search, and fold where rows are indented.

const ROWS_AT_FIRST = 15;
const UNIT_SCALES = {
  us: 1e3, ms: 1e6, s: 1e9, min: 6e10, h: 36e11, k: 1e3, M: 1e6, G: 1e9, T: 1e12,
  KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40, PiB: 2 ** 50,
  "kB/s": 1e3, "MB/s": 1e6, "GB/s": 1e9, "TB/s": 1e12,
};

// Undoes sinks/text/wording.c, well enough to sort by.
function figureOf(text) {
  const [, isBelow, digits, unit] = /^(<?)([-+]?[\d,.]*\d) ?(\S*)/.exec(text) ?? [];
  const scale = Object.hasOwn(UNIT_SCALES, unit) ? UNIT_SCALES[unit] : 1;
  return digits ? Number(digits.replaceAll(",", "")) * scale * (isBelow ? 0.25 : 1) : -Infinity;
}

function rowTree(rows) {
  const root = { children: [] }, open = [root];
  rows.forEach(([indent, ...cells], place) => {
    open.length = Math.min(open.length, indent + 1);
    const row = { cells, place, depth: open.length - 1, children: [], isOpen: false };
    row.isRest = /^\([\d,.]+\w? more\)$/.test(cells[0]);
    open.at(-1).children.push(row);
    open.push(row);
  });
  if (root.children.length) root.children[0].isOpen = true;
  return root;
}

function drawTable({ are_numbers, rows: [[, ...headings], ...rows] }) {
  const root = rowTree(rows), isTree = rows.some((row) => row[0] > 0);
  const body = make("tbody"), more = make("button.more", { onclick: () => ((showsAll = true), draw()) });
  // The longest column of names takes the spare width, and those of a word or two take none.
  const lengths = headings.map((_, column) =>
    are_numbers[column] ? 0 : Math.max(...rows.map((row) => row[column + 1].length)));
  const nameCell = (column) => (lengths[column] < Math.min(24, Math.max(...lengths)) ? "td.name.short" : "td.name");
  let sortColumn = -1, direction = 1, showsAll = false;

  const compare = (a, b) => {
    if (a.isRest || b.isRest || sortColumn < 0) return a.place - b.place;
    const [one, other] = [a.cells[sortColumn], b.cells[sortColumn]];
    const order = are_numbers[sortColumn]
      ? figureOf(other) - figureOf(one)
      : one.localeCompare(other, "en", { numeric: true });
    return direction * (order || 0) || a.place - b.place;
  };
  const isFound = (row) => row.cells.some((cell, column) => !are_numbers[column] && search.matches(cell));
  const visibleUnder = (parent) => [...parent.children].sort(compare).flatMap((row) => {
    const inner = search.text || row.isOpen ? visibleUnder(row) : [];
    return !search.text || inner.length || isFound(row) ? [row, ...inner] : [];
  });
  const drawName = (row) => {
    const toggle = row.children.length
      ? make("button.toggle", {
          "aria-expanded": Boolean(search.text) || row.isOpen, "aria-label": "Show or hide the rows inside",
          onclick: () => ((row.isOpen = !row.isOpen), (showsAll = true), draw()),
        })
      : isTree && make("span.toggle");
    return make(nameCell(0), { style: { paddingLeft: `${8 + 14 * Math.min(row.depth, 24)}px` } }, toggle, row.cells[0]);
  };
  const drawRow = (row) => make(row.isRest ? "tr.rest" : "tr", {}, drawName(row),
    row.cells.slice(1).map((cell, index) =>
      are_numbers[index + 1] ? make("td.number", {}, cell) : make(nameCell(index + 1), {}, cell)));
  const draw = () => {
    const visible = visibleUnder(root);
    const shown = showsAll || visible.length <= ROWS_AT_FIRST + 3 ? visible : visible.slice(0, ROWS_AT_FIRST);
    body.replaceChildren(...shown.map(drawRow));
    if (!visible.length)
      body.append(make("tr.rest", {}, make("td", { colspan: headings.length }, "No row matches the search.")));
    more.hidden = shown.length === visible.length;
    more.textContent = `Show all ${visible.length} rows`;
  };
  const cells = headings.map((heading, column) => make(are_numbers[column] ? "th.number" : "th", {}, make("button", {
    onclick() {
      direction = sortColumn === column ? -direction : 1;
      sortColumn = column;
      cells.forEach((cell) => cell.removeAttribute("aria-sort"));
      cells[column].setAttribute("aria-sort", are_numbers[column] === direction > 0 ? "descending" : "ascending");
      draw();
    },
  }, heading)));
  search.followers.push(draw);
  draw();
  return make("div", {}, make("div.wide", {}, make("table", {}, make("thead", {}, make("tr", {}, cells)), body)), more);
}

// The heading over a table's names, which a column of kinds may precede.
const titleOf = (rows) => rows?.[0].slice(1).find((heading) => heading !== "Kind") ?? "Notes";

// A heading begins a card, which takes the lines and the table that follow it. Any other table begins one too.
function blockCards(blocks) {
  const cards = [];
  let open = null, hasTable = false;
  for (const { heading, line, level, rows, are_numbers } of blocks) {
    if (!heading && !line && !rows) {
      open = null;
      continue;
    }
    if (heading || !open || (rows && hasTable)) {
      cards.push((open = card(heading ?? titleOf(rows))));
      hasTable = false;
    }
    if (rows) open.append(drawTable({ are_numbers, rows }));
    if (line) open.append(make(`p.level-${level}`, {}, line));
    hasTable ||= Boolean(rows);
  }
  return cards;
}
