// Draws the chart specifications of reporting/charts.py with BokehJS.

const FONT_FAMILY = getComputedStyle(document.body).fontFamily;
const FONT_SIZE = 11;
const CHARACTER_WIDTH = 6.2; // on average
const MAX_SKIPPABLE_LABEL_WIDTH = 80; // wider labels of an ordered axis are rotated before any is skipped
const LOWER_PANEL_FRACTION = 0.27;
const PANEL_GAP_FRACTION = 0.09;

const toNumbers = (values) => values.map((value) => value ?? NaN);

/** Return the color of the CSS variable `name` in the current theme. */
function resolveColor(name) {
  const probe = document.getElementById("color-probe");
  probe.style.color = `var(--${name})`;
  return getComputedStyle(probe).color;
}

const measuringContext = document.createElement("canvas").getContext("2d");
measuringContext.font = `${FONT_SIZE}px ${FONT_FAMILY}`;
const measureLabel = (text) => measuringContext.measureText(text).width;

function truncateLabel(text, maxLength) {
  const characters = [...text];
  const excess = characters.length - maxLength;
  if (excess > 0) characters.splice(Math.floor(maxLength / 2), excess + 1, "…"); // long names differ at their ends
  return characters.join("");
}

const numberFormats = new Map(); // by their options, because constructing one is slow

function formatValue(value, axis, maximumSignificantDigits = 4, notation = "standard") {
  if (!Number.isFinite(value)) return "–";
  if (axis.labels) return axis.labels[Math.round(value)];
  if (value && (Math.abs(value) >= 1e15 || Math.abs(value) < 1e-5)) notation = "scientific";
  const style = axis.is_percent ? "percent" : "decimal";
  const key = `${style} ${notation} ${maximumSignificantDigits}`;
  if (!numberFormats.has(key)) {
    const precision = { maximumSignificantDigits, maximumFractionDigits: 0, roundingPriority: "morePrecision" };
    numberFormats.set(key, new Intl.NumberFormat("en", { style, notation, ...precision }));
  }
  return numberFormats.get(key).format(value || 0);
}

function formatTicks(ticks, axis) {
  const notation = ticks.some((tick) => Math.abs(tick) >= 1e4) ? "compact" : "standard";
  const scale = Math.max(...ticks.map(Math.abs));
  return ticks.map((tick) => formatValue(Math.abs(tick) < 1e-9 * scale ? 0 : tick, axis, 10, notation));
}

/** Return the ticks of a categorical axis that is `length` pixels long, as a map from coordinate to label. */
function layOutCategoryTicks({ labels, edge_labels, is_ordered }, length, { is_horizontal, width, height }) {
  const label = (names, maxLength) => names.map((name, index) => [index, truncateLabel(name, Math.floor(maxLength))]);
  if (is_horizontal) return { ticks: new Map(label(labels, Math.min(0.42 * width / CHARACTER_WIDTH, 48))) };
  const step = length / labels.length;
  const names = labels.map((name, index) => edge_labels?.[index] ?? name);
  const ticks = label(names, Math.max(step / CHARACTER_WIDTH - 1, Math.min(height / 15, 20)));
  const widths = ticks.map(([, name]) => measureLabel(name) + 8);
  const isRotated = Math.max(...widths) > step && (!is_ordered || Math.max(...widths) > MAX_SKIPPABLE_LABEL_WIDTH);
  if (isRotated) widths.fill(FONT_SIZE);
  const positions = ticks.map(([index]) => index - 0.5 * (index < edge_labels?.length));
  // The last label, which can be that of the missing values, is always shown.
  const last = labels.length - 1;
  const stride = Math.ceil(Math.max(1, ...widths.slice(0, last)) / step);
  const clearsLast = (index) => (positions[last] - positions[index]) * step >= (widths[index] + widths[last]) / 2;
  const shown = ticks.filter(([index]) => index === last || (index % stride === 0 && clearsLast(index)));
  return { ticks: new Map(shown.map(([index, name]) => [positions[index], name])), isRotated };
}

/** Return the limits of `axis`, which by default span `values` and its references. */
function computeLimits(axis, values) {
  if (axis.labels) return [-0.6, axis.labels.length - 0.4];
  const finite = (axis.limits ?? [...values, ...axis.references ?? []]).filter(Number.isFinite);
  const [min, max] = finite.length ? [Math.min(...finite), Math.max(...finite)] : [0, 1];
  if (axis.is_log) return [min / 1.15, max * 1.15];
  const padding = 0.08 * (max / 2 - min / 2) || 0.1 * Math.abs(max) || 1;
  return [min - padding, max + padding];
}

/** Return the columns of `series`: its coordinates, the extent of its bars and intervals, and its tooltips. */
function buildColumns(series, xAxis, yAxis, stackTops) {
  const x = toNumbers(series.x);
  const values = x.map((_, index) => series.y[index] ?? NaN);
  const base = values.map((_, index) => (series.is_stacked && stackTops[index]) || 0);
  const top = values.map((value, index) => base[index] + value);
  if (series.is_stacked) top.forEach((value, index) => { stackTops[index] = value; });
  const [low, high] = (series.bounds ?? [top, top]).map(toNumbers);
  const tooltip = values.map((value, index) => {
    const interval = series.bounds ? ` (${formatValue(low[index], yAxis)} to ${formatValue(high[index], yAxis)})` : "";
    const text = `${formatValue(x[index], xAxis)}: ${formatValue(value, yAxis)}${interval}`;
    return [series.name, text, series.notes?.[index]].filter(Boolean).join(" · ");
  });
  const [min, max] = yAxis.limits ?? [-Infinity, Infinity];
  const clip = (column) => column.map((value) => Math.min(Math.max(value, min), max));
  const tolerance = 1e-3 * (max - min); // the values are rounded, and the limits are not
  const marker = top.map((value) =>
    (value > max + tolerance ? "triangle" : value < min - tolerance ? "inverted_triangle" : "circle"));
  const shade = toNumbers(series.shades ?? top);
  return { x, y: clip(top), base, low: clip(low), high: clip(high), marker, shade, tooltip };
}

/** Add the glyphs of `series` to `plot`, and return the renderer that has its tooltips. */
function addSeries(plot, series, columns, isHorizontal, rangeOptions) {
  const color = resolveColor(series.mark === "reference" ? "grey" : series.color ?? "primary");
  const common = { source: new Bokeh.ColumnDataSource({ data: columns }), ...rangeOptions };
  const [x, y, base, low, high, marker] = ["x", "y", "base", "low", "high", "marker"].map((field) => ({ field }));
  const orient = (along, across) => (isHorizontal ? [across, along] : [along, across]);
  const { mark, width = 0.8 } = series;
  let renderer;
  if (mark === "reference") return void plot.line(...orient(x, y), { color, line_dash: [2, 3], ...common });
  if (mark === "bars") renderer = plot[isHorizontal ? "hbar" : "vbar"](x, width, y, base, { color, line_color: null, ...common });
  if (series.bounds) {
    const barColor = mark === "bars" ? resolveColor("text") : color;
    plot.segment(...orient(x, low), ...orient(x, high), { color: barColor, alpha: 0.6, ...common });
  }
  if (mark.startsWith("line")) renderer = plot.line(...orient(x, y), { color, line_width: 1.7, ...common });
  if (mark.endsWith("points")) {
    const size = columns.marker.map((shape) => (shape === "circle" ? 5.5 : 9));
    renderer = plot.scatter(...orient(x, y), { color, marker, size, line_color: null, ...common });
  }
  if (mark === "scatter") {
    const fill_color = series.shades ? { field: "shade", transform: buildShadeMapper() } : color;
    renderer = plot.scatter(...orient(x, y), { fill_color, line_color: null, size: 4, fill_alpha: 0.6, ...common });
  }
  return renderer;
}

function buildShadeMapper() {
  const palette = Bokeh.Palettes.interp_palette(["shade-low", "shade-middle", "shade-high"].map(resolveColor), 32);
  return new Bokeh.LinearColorMapper({ palette, low: 0, high: 1, nan_color: resolveColor("grey") });
}

const buildFont = (prefix) => ({
  [`${prefix}text_font`]: FONT_FAMILY,
  [`${prefix}text_font_size`]: `${FONT_SIZE}px`,
  [`${prefix}text_font_style`]: "normal",
  [`${prefix}text_outline_color`]: null,
  [`${prefix}text_color`]: resolveColor("muted"),
});

/** Build the Bokeh axis for `axis`, which is `length` pixels long. */
function buildAxis(axis, length, chart, options) {
  const categories = axis.labels && layOutCategoryTicks(axis, length, chart);
  const formatter = new (class extends Bokeh.BasicTickFormatter {
    doFormat(ticks) { return categories ? ticks.map((tick) => categories.ticks.get(tick)) : formatTicks(ticks, axis); }
  })();
  const tickOptions = { desired_num_ticks: Math.max(length < (chart.width < 250 ? 200 : 100) ? 2 : 4, Math.min(Math.round(length / 55), 6)), num_minor_ticks: 0 };
  const ticker = categories ? new Bokeh.FixedTicker({ ticks: [...categories.ticks.keys()] })
    : axis.is_log ? new Bokeh.LogTicker(tickOptions)
    : new Bokeh.BasicTicker({ ...tickOptions, min_interval: axis.is_integer ? 1 : 0 });
  const text = truncateLabel(axis.title ?? "", Math.floor(Math.max(length / 5.5, 18)));
  return new Bokeh[axis.is_log ? "LogAxis" : "LinearAxis"]({
    ticker, formatter, axis_label: text ? new Bokeh.PlainText({ text }) : null, // a string would be parsed for TeX
    major_label_orientation: categories?.isRotated ? (length / axis.labels.length < 18 ? Math.PI / 2 : 0.8) : 0,
    axis_line_color: null, major_tick_line_color: null, minor_tick_line_color: null, major_tick_out: 0,
    ...buildFont("axis_label_"), ...buildFont("major_label_"), ...options,
  });
}

function addReferences(plot, axis, isVertical) {
  for (const location of axis.references ?? []) {
    const style = { line_color: resolveColor("muted"), line_dash: [2, 3], level: "glyph" };
    plot.add_layout(new Bokeh.Span({ location, dimension: isVertical ? "height" : "width", ...style }));
  }
}

/** Return the panels of `chart`, each with the range that maps its limits onto its part of the value axis. */
function layOutPanels(chart) {
  const upperStart = chart.lower_series.length ? LOWER_PANEL_FRACTION + PANEL_GAP_FRACTION : 0;
  const panels = [[chart.series, chart.y_axis, upperStart, 1]];
  if (upperStart) panels.push([chart.lower_series, chart.lower_axis, 0, LOWER_PANEL_FRACTION]);
  return panels.map(([series, axis, from, to]) => {
    const stackTops = [];
    const columns = series.map((item) => buildColumns(item, chart.x_axis, axis, stackTops));
    const values = columns.flatMap(({ y, low, high }, index) => [...y, ...low, ...high, series[index].mark === "bars" ? 0 : NaN]);
    const [min, max] = computeLimits(axis, values);
    const span = (max - min) / (to - from);
    const range = new Bokeh.Range1d({ start: min - from * span, end: max + (1 - to) * span });
    return { series, axis, columns, range, bounds: [min, max], fraction: to - from };
  });
}

function buildPlot(chart) {
  const { width, height, x_axis, is_horizontal: isHorizontal = false } = chart;
  const panels = layOutPanels(chart);
  const xValues = panels.flatMap(({ series }) => series.flatMap(({ mark, x, width = 0.8 }) =>
    (mark === "bars" ? x.flatMap((value) => [value - width / 2, value + width / 2]) : x)));
  const [start, end] = computeLimits(x_axis, xValues)[isHorizontal ? "reverse" : "slice"]();
  const ranges = [new Bokeh.Range1d({ start, end }), panels[0].range];
  const lengths = [width - 50 * panels.length - 10, height - 50];
  const sides = ["below", "left"];
  if (isHorizontal) [ranges, lengths, sides].forEach((pair) => pair.reverse());
  if (isHorizontal) lengths[1] *= 0.6;
  const plot = Bokeh.Plotting.figure({
    width, height, x_range: ranges[0], y_range: ranges[1], x_axis_type: x_axis.is_log ? "log" : "linear",
    x_axis_location: null, y_axis_location: null, tools: [], toolbar_location: null, output_backend: "svg",
    background_fill_color: null, border_fill_color: null, outline_line_color: null, min_border_right: 16,
    extra_y_ranges: panels[1] ? { lower: panels[1].range } : {}, context_menu: null,
  });
  plot.center = []; // the default grids
  const addAxis = (axis, side, hasGrid) => {
    plot.add_layout(axis, side);
    const dimension = side === "below" ? 0 : 1;
    if (hasGrid) plot.add_layout(new Bokeh.Grid({ dimension, axis, grid_line_color: resolveColor("grid") }));
  };
  addAxis(buildAxis(x_axis, lengths[0], chart), sides[0], !x_axis.labels && !panels[1]);
  addReferences(plot, x_axis, !isHorizontal);
  addReferences(plot, chart.y_axis, isHorizontal);
  const renderers = panels.flatMap(({ series, axis, columns, bounds, fraction }, isLower) => {
    const rangeOptions = isLower ? { y_range_name: "lower" } : {};
    const options = { bounds, ...rangeOptions, ...(isLower && { axis_label: null }) };
    addAxis(buildAxis(axis, lengths[1] * fraction, chart, options), isLower ? "right" : sides[1], !isLower);
    if (isLower) {
      const text = new Bokeh.PlainText({ text: axis.title ?? "" });
      plot.add_layout(new Bokeh.Label({ text, x: end, y: bounds[1], text_align: "right", ...buildFont(""), ...rangeOptions }));
    }
    return series.flatMap((item, index) => addSeries(plot, item, columns[index], isHorizontal, rangeOptions) ?? []);
  });
  plot.add_tools(new Bokeh.HoverTool({ renderers, tooltips: '<div style="max-width:260px">@tooltip</div>', limit: 3 }));
  return plot;
}

const views = new WeakMap();

/** Draw the specification in `element` at its current width, replacing any earlier drawing. */
async function drawChart(element) {
  const chart = { ...JSON.parse(element.firstElementChild.textContent), width: element.clientWidth };
  const previous = views.get(element);
  views.set(element, Bokeh.Plotting.show(buildPlot(chart), element));
  (await previous)?.remove();
}
