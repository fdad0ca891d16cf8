
// Sorting, filtering and zooming. All figures are in the page already, and show without this.
"use strict";

const FIRST_OPS = 25;
const FIRST_ROWS = 15;
const LEAST_WIDTH = 0.4; // percent of the flame graph

function element(tag, text = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

// Returns a function that shows the first of the given rows, with a button for the rest.
function shortener(table, count) {
  const button = element("button");
  let isWhole = false;
  let rows = [];
  function show(given) {
    rows = given;
    // A button that stands for a few rows would save nothing.
    button.hidden = rows.length <= count + 5;
    rows.forEach((row, index) => (row.hidden = !button.hidden && !isWhole && index >= count));
    button.textContent = isWhole ? "Show fewer" : `Show all ${rows.length} rows`;
  }
  button.className = "more";
  button.addEventListener("click", () => {
    isWhole = !isWhole;
    show(rows);
    if (!isWhole) button.scrollIntoView({ block: "nearest" });
  });
  table.parentElement.after(button);
  return show;
}

function setUpGrid(table) {
  const headings = [...table.tHead.rows[0].cells];
  const filter = document.getElementById("filter");
  const allColumns = document.getElementById("all-columns");
  const show = shortener(table, FIRST_OPS);
  const cellsOf = (row) => row.rows[0].cells;
  const isText = (heading) => heading.classList.contains("text");
  const rows = [...table.tBodies];

  function applyFilter() {
    const wanted = filter.value.trim().toLowerCase();
    const searched = headings.filter((each) => isText(each) && each.querySelector("button"));
    const found = rows.filter((row) =>
      searched.some((each) => cellsOf(row)[each.cellIndex].textContent.toLowerCase().includes(wanted)),
    );
    rows.forEach((row) => (row.hidden = true));
    show(found);
    filter.nextElementSibling.value = wanted ? `${found.length} of ${rows.length}` : "";
    dropColumns();
  }

  // Names go from A to Z and figures from the largest. Unmeasured rows are always last.
  function sortBy(heading) {
    const order = heading.getAttribute("aria-sort");
    const ascends = order ? order === "descending" : isText(heading);
    headings.forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", ascends ? "ascending" : "descending");
    const keyOf = (row) => {
      const cell = cellsOf(row)[heading.cellIndex];
      if (isText(heading)) return cell.textContent || null;
      return "figure" in cell.dataset ? Number(cell.dataset.figure) : null;
    };
    rows.sort((one, other) => {
      const [a, b] = [keyOf(one), keyOf(other)];
      if (a === null || b === null) return (a === null) - (b === null);
      return ((a > b) - (a < b)) * (ascends ? 1 : -1);
    });
    table.append(...rows);
    applyFilter();
  }

  function hideColumn(heading, isHidden) {
    if (heading.hidden === isHidden) return;
    heading.hidden = isHidden;
    for (const row of rows) cellsOf(row)[heading.cellIndex].hidden = isHidden;
  }

  // Leaves out the least important columns until the table fits, as the screen does.
  function dropColumns() {
    const box = table.parentElement;
    const optional = headings
      .filter((each) => each.dataset.priority > 0 && !each.hidden && !each.hasAttribute("aria-sort"))
      .sort((a, b) => a.dataset.priority - b.dataset.priority);
    let excess = allColumns.checked ? 0 : box.scrollWidth - box.clientWidth;
    // All widths are read first, as each reading after a change would lay the table out again.
    const widths = optional.map((each) => each.offsetWidth);
    while (excess > 0 && optional.length) {
      excess -= widths.pop();
      hideColumn(optional.pop(), true);
    }
    allColumns.parentElement.hidden = !allColumns.checked && !headings.some((each) => each.hidden);
    rows.filter((row) => row.querySelector("[open]")).forEach(listHiddenFigures);
  }

  function fitColumns() {
    headings.forEach((each) => hideColumn(each, false));
    dropColumns();
  }

  function listHiddenFigures(row) {
    const list = row.querySelector("dl");
    list.replaceChildren();
    for (const heading of headings.filter((each) => each.hidden)) {
      const cell = cellsOf(row)[heading.cellIndex];
      if (cell.firstChild?.nodeType !== Node.TEXT_NODE) continue;
      const pair = list.appendChild(element("div"));
      pair.append(element("dt", heading.textContent), element("dd", cell.firstChild.data));
    }
  }

  for (const heading of headings) {
    heading.querySelector("button")?.addEventListener("click", () => sortBy(heading));
  }
  for (const row of rows) {
    const details = row.querySelector("details");
    details.addEventListener("toggle", () => listHiddenFigures(row));
    row.rows[0].addEventListener("click", (event) => {
      const isSelecting = !getSelection().isCollapsed;
      if (!event.target.closest("summary") && !isSelecting) details.open = !details.open;
    });
  }
  filter.addEventListener("input", applyFilter);
  allColumns.addEventListener("change", fitColumns);
  table.parentElement.nextElementSibling.addEventListener("click", dropColumns);
  for (const change of ["resize", "beforeprint", "afterprint"]) addEventListener(change, fitColumns);
  filter.parentElement.hidden = false;
  applyFilter();
}

function setUpFlameGraph(graph) {
  const caption = document.getElementById("flame-caption");
  const boxes = new Map();
  const path = [];
  for (const shape of graph.children) {
    const [start, top, width] = ["x", "y", "width"].map((name) => parseFloat(shape.getAttribute(name)));
    while (path.length && path.at(-1).top >= top) path.pop();
    const box = { shape, start, top, width, parent: path.at(-1), children: [] };
    box.parent?.children.push(box);
    boxes.set(shape, box);
    path.push(box);
  }
  const [root] = boxes.values();
  let selected = root;

  const isWithin = (box, outer) => {
    while (box && box !== outer) box = box.parent;
    return box === outer;
  };
  const describe = (box) => (caption.textContent = box.shape.firstChild.textContent);

  function zoomTo(target) {
    let height = 0;
    for (const box of boxes.values()) {
      const isAbove = box !== target && isWithin(target, box);
      const scale = 100 / target.width;
      box.shape.toggleAttribute("hidden", !isAbove && !isWithin(box, target));
      box.shape.classList.toggle("above", isAbove);
      box.shape.setAttribute("x", `${isAbove ? 0 : (box.start - target.start) * scale}%`);
      box.shape.setAttribute("width", `${isAbove ? 100 : box.width * scale}%`);
      // One deep sliver would leave most of the graph empty.
      if (isWithin(box, target) && box.width * scale >= LEAST_WIDTH) height = Math.max(height, box.top);
    }
    graph.setAttribute("height", height + root.shape.height.baseVal.value);
  }

  // The graph is one stop for the Tab key, and the arrow keys move within it.
  function select(box) {
    if (!box) return;
    const earlier = selected;
    selected = box;
    box.shape.setAttribute("tabindex", 0);
    box.shape.focus();
    if (earlier !== box) earlier.shape.removeAttribute("tabindex");
    describe(box);
  }

  const visible = (some) =>
    some.filter((box) => !box.shape.hasAttribute("hidden") && box.top < graph.height.baseVal.value);
  function neighbour(step) {
    const level = visible([...boxes.values()]).filter((box) => box.top === selected.top);
    return level[level.indexOf(selected) + step];
  }
  const actions = {
    ArrowUp: () => select(selected.parent),
    ArrowDown: () => select(visible(selected.children)[0]),
    ArrowLeft: () => select(neighbour(-1)),
    ArrowRight: () => select(neighbour(1)),
    Enter: () => zoomTo(selected),
    " ": () => zoomTo(selected),
    Escape: () => {
      zoomTo(root);
      select(root);
    },
  };
  graph.addEventListener("keydown", (event) => {
    if (!(event.key in actions) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    actions[event.key]();
  });
  for (const box of boxes.values()) {
    box.shape.addEventListener("mouseenter", () => describe(box));
    box.shape.addEventListener("click", () => {
      zoomTo(box);
      select(box);
    });
  }
  root.shape.setAttribute("tabindex", 0);
  zoomTo(root);
  describe(root);
}

for (const table of document.querySelectorAll("table.plain:not(.grid *)")) {
  shortener(table, FIRST_ROWS)([...table.rows].slice(1));
}
document.querySelectorAll(".grid").forEach(setUpGrid);
document.querySelectorAll(".flame > svg").forEach(setUpFlameGraph);
