// Page behaviour: lazy chart drawing, table sorting, column search and printing.

const INITIAL_CARD_COUNT = 12;
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const isPrinting = () => document.documentElement.classList.contains("printing");

/** Inflate and run BokehJS. */
async function loadChartLibrary() {
  // An open frame delays the load event, at which a headless browser prints.
  const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { hidden: true }));
  frame.contentDocument?.open();
  const encoded = document.getElementById("chart-library").textContent;
  const bytes = Uint8Array.fromBase64?.(encoded) ?? Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt());
  const source = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).text();
  document.head.append(Object.assign(document.createElement("script"), { textContent: source }));
  Bokeh.logger.set_level("warn");
  frame.contentDocument?.close();
}

/** Draw the first chart and those near the viewport, again if stale. Return a function that draws them all. */
function observeCharts() {
  const charts = queryAll("[data-chart]");
  const visibleCharts = new Set();
  const drawnStates = new Map();
  const getState = (chart) => `${chart.clientWidth} ${resolveColor("text")}`;
  const isStale = (chart) => chart.clientWidth > 0 && drawnStates.get(chart) !== getState(chart);
  const redrawChart = (chart) => {
    drawnStates.set(chart, getState(chart));
    drawChart(chart);
  };
  // Each task draws one chart, so that scrolling and typing are not blocked.
  let timer;
  const scheduleDraw = () => {
    clearTimeout(timer);
    const chart = [...visibleCharts, ...charts.slice(0, 1)].find(isStale);
    if (chart) timer = setTimeout(() => { redrawChart(chart); scheduleDraw(); });
  };
  const observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) visibleCharts[isIntersecting ? "add" : "delete"](target);
    scheduleDraw();
  }, { rootMargin: "300px" });
  charts.forEach((chart) => observer.observe(chart));
  for (const type of ["resize", "afterprint"]) addEventListener(type, scheduleDraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", scheduleDraw);
  return () => charts.filter(isStale).forEach(redrawChart);
}

function sortTable(header) {
  const table = header.closest("table");
  const isNumeric = header.classList.contains("number");
  const isDescending = header.ariaSort ? header.ariaSort === "ascending" : isNumeric;
  const getSortKey = (row) => {
    const cell = row.cells[header.cellIndex];
    if (!isNumeric) return cell.textContent;
    return parseFloat(cell?.dataset.value ?? cell?.textContent.replace(/[,~<]/g, ""));
  };
  const keyedRows = [...table.tBodies[0].rows].map((row) => [getSortKey(row), row]);
  const compareKeys = isNumeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  keyedRows.sort(([a], [b]) => Number.isNaN(a) - Number.isNaN(b) || compareKeys(a, b) * (isDescending ? -1 : 1));
  table.tBodies[0].append(...keyedRows.map(([, row]) => row));
  queryAll("thead th", table).forEach((other) => { other.ariaSort = null; });
  header.ariaSort = isDescending ? "descending" : "ascending";
  table.dispatchEvent(new Event("sorted"));
}

/** Filter the columns by the search box, and order their charts as the table. Return the filter function. */
function enableColumnSearch() {
  const [table, grid, searchInput, showAllButton] =
    ["column-table", "column-cards", "search", "show-all"].map((id) => document.getElementById(id));
  const cardsByColumn = new Map([...grid.children].map((card) => [card.dataset.column, card]));
  const normalizeText = (text) => text.normalize("NFKC").toLowerCase();
  let maxCardCount = INITIAL_CARD_COUNT;
  const applyFilter = () => {
    const query = isPrinting() ? "" : normalizeText(searchInput.value.trim());
    queryAll("[data-column]").forEach((item) => { item.hidden = !normalizeText(item.dataset.column).includes(query); });
    const matches = [...grid.children].filter((card) => !card.hidden);
    matches.slice(maxCardCount).forEach((card) => { card.hidden = !isPrinting(); });
    showAllButton.hidden = matches.length <= maxCardCount;
    showAllButton.textContent = `Show all ${matches.length} charts`;
  };
  searchInput.addEventListener("input", applyFilter);
  showAllButton.addEventListener("click", () => { maxCardCount = Infinity; applyFilter(); });
  table.addEventListener("sorted", () => {
    grid.append(...queryAll("[data-column]", table).flatMap((row) => cardsByColumn.get(row.dataset.column) ?? []));
    applyFilter();
  });
  applyFilter();
  return applyFilter;
}

/** Before printing, open every section, scale wide tables to the page and draw every chart. Undo that afterwards. */
function enablePrinting(applyColumnFilter, drawAllCharts) {
  let closedDetails = [];
  const setPrinting = (isOn) => {
    document.documentElement.classList.toggle("printing", isOn);
    closedDetails.forEach((details) => { details.open = isOn; });
    applyColumnFilter?.();
    for (const table of queryAll(".scroll > table")) {
      table.style.zoom = "";
      if (isOn) table.style.zoom = Math.min(1, table.parentElement.clientWidth / table.offsetWidth);
    }
  };
  addEventListener("beforeprint", () => {
    closedDetails = queryAll("details:not([open])");
    setPrinting(true);
    drawAllCharts();
  });
  addEventListener("afterprint", () => setPrinting(false), { capture: true }); // before the charts are redrawn
}

for (const header of queryAll(".sortable thead th")) {
  header.tabIndex = 0;
  header.addEventListener("click", () => sortTable(header));
  header.addEventListener("keydown", ({ key }) => key === "Enter" && sortTable(header));
}
const applyColumnFilter = document.getElementById("column-table") && enableColumnSearch();
queryAll("[data-default-sort]").forEach(sortTable);
await loadChartLibrary();
enablePrinting(applyColumnFilter, observeCharts());
