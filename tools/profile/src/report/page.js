"use strict";
// Names reach the page only as text nodes and attribute values.
const { title, report, total, spread, timeline, labels } = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);
const KINDS = {
  kernel: { name: "Kernels", field: "kernels" },
  to_device: { name: "To device", field: "to_device" },
  from_device: { name: "From device", field: "from_device" },
  across: { name: "Between devices", field: "between_devices" },
  allocate: { name: "Allocations", field: "allocations" },
};

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(find("#chart").namespaceURI, tag), attributes, children);

function scaled(amount, step, units, digits = 3) {
  let unit = 0;
  for (; amount >= 999.5 && unit + 1 < units.length; unit++) amount /= step;
  return `${Number(amount.toPrecision(digits))} ${units[unit]}`;
}
const time = (ns, digits) => scaled(ns, 1000, ["ns", "µs", "ms", "s"], digits);
const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
const count = (number, one, many = one + "s") => `${number.toLocaleString("en")} ${number == 1 ? one : many}`;
const place = ({ file, line }) => (line ? `${file.split("/").pop()}:${line}` : file);
const variable = (label) => label.variable ?? "(kernel)";
const busy = (costs) => Object.values(KINDS).reduce((sum, { field }) => sum + costs[field].ns, 0);
const highest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 1);

function showTotals() {
  document.title = `${title} – lighter profile`;
  find("#title").textContent = title;
  find("#subtitle").textContent = `${time(report.wall_ns)} from the first use of a device` +
    (report.complete ? "" : ", until the program was cut short");
  const tile = (colour, name, value, note) => find("#totals").append(
    html("div", { style: `--colour: var(--${colour})` }, name, html("b", {}, value), html("small", {}, note)));
  tile("kernel", "Kernels", time(total.kernels.ns), count(total.kernels.count, "launch", "launches"));
  for (const kind of ["to_device", "from_device", "across"]) {
    const tally = total[KINDS[kind].field];
    if (tally.count) tile(kind, KINDS[kind].name, time(tally.ns), `${size(tally.bytes)}, ${count(tally.count, "transfer")}`);
  }
  tile("allocate", "Peak memory", size(total.peak_bytes), count(total.allocations.count, "allocation"));
  const lost = report.waste.reduce((sum, waste) => sum + waste.ns, 0);
  if (report.waste_checked) tile("waste", "Waste", time(lost), count(report.waste.length, "finding"));
  if (spread) tile("ink", "Imbalance", `${spread.imbalance.toFixed(2)}×`, `rank ${spread.slowest_rank} is slowest`);
}

function showWaste() {
  const list = find("#waste ul");
  for (const waste of report.waste) {
    const noun = waste.class.endsWith("allocation") ? "allocation" : "transfer";
    const fix = waste.fix.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
    list.append(html("li", {},
      html("span", {}, `${waste.count} of ${count(waste.of, noun)}, ${size(waste.bytes)}, `, html("b", {}, time(waste.ns))),
      html("strong", {}, waste.class),
      html("code", { title: waste.file }, `${place(waste)} ${variable(waste)}`),
      html("p", {}, ...fix)));
  }
  if (!report.waste.length) list.append(html("li", {}, report.waste_checked ? "None found." : "Not looked for."));
}

// A column has a value to sort by, undefined for an empty cell, and a way to show that.
function costColumns(rows) {
  const longest = highest(rows, busy);
  const bar = (_, costs) => html("div", { class: "bar" }, ...Object.entries(KINDS).map(([kind, { field }]) =>
    html("i", { style: `background: var(--${kind}); width: ${(100 * costs[field].ns) / longest}%` })));
  const of = (field, part) => (costs) => (costs[field].count ? costs[field][part] : undefined);
  const copies = (head, field) =>
    [{ head, value: of(field, "bytes"), show: size }, { head: "in", value: of(field, "ns"), show: (ns) => time(ns) }];
  return [
    { head: "Time", value: busy, show: (ns) => time(ns) },
    { head: "Share", value: busy, show: bar, style: "left" },
    { head: "Launches", value: of("kernels", "count") },
    ...copies("To device", "to_device"),
    ...copies("From device", "from_device"),
    ...copies("Between", "between_devices"),
    { head: "Allocs", value: of("allocations", "count") },
    { head: "Peak", value: (costs) => costs.peak_bytes || undefined, show: size },
  ];
}

// Returns a function that shows only the rows that pass a test.
function showTable(table, rows, allColumns) {
  const columns = allColumns.filter(({ value }) => rows.some((row) => value(row) !== undefined));
  const line = (row) => html("tr", {}, ...columns.map(({ value, show = String, style = "" }) =>
    html("td", { class: style }, value(row) === undefined ? "" : show(value(row), row))));
  const lines = new Map(rows.map((row) => [row, line(row)]));
  const body = html("tbody", {});
  const sort = (head, { value, style }) => {
    const ascending = head.ariaSort ? head.ariaSort == "descending" : style == "name";
    for (const other of head.parentNode.children) other.ariaSort = null;
    head.ariaSort = ascending ? "ascending" : "descending";
    const compare = (a, b) => (typeof a == "string" ? a.localeCompare(b, "en", { numeric: true }) : (a ?? -1) - (b ?? -1));
    rows.toSorted((a, b) => compare(value(a), value(b)) * (ascending ? 1 : -1)).forEach((row) => body.append(lines.get(row)));
  };
  const heads = columns.map((column) => {
    const head = html("th", { scope: "col", class: column.style ? "left" : "" }, html("button", {}, column.head));
    head.onclick = () => sort(head, column);
    return head;
  });
  lines.forEach((line) => body.append(line));
  table.append(html("thead", {}, html("tr", {}, ...heads)), body);
  return (test) => lines.forEach((line, row) => (line.hidden = !test(row)));
}

function showTables() {
  const keep = showTable(find("#rows table"), report.rows, [
    { head: "Line", value: place, show: (text, row) => html("span", { title: row.file }, text), style: "name" },
    { head: "Variable", value: variable, style: "name" },
    ...costColumns(report.rows),
    { head: "Imbalance", value: (row) => row.spread?.imbalance, show: (ratio) => `${ratio.toFixed(2)}×` },
    { head: "Slowest", value: (row) => row.spread?.slowest_rank },
  ]);
  find("#filter").oninput = ({ target }) =>
    keep((row) => `${row.file}:${row.line} ${variable(row)}`.toLowerCase().includes(target.value.trim().toLowerCase()));
  if (!report.ranks) return;
  find("#ranks").hidden = false;
  showTable(find("#ranks table"), report.ranks, [
    { head: "Rank", value: (rank) => rank.rank, style: "name" },
    { head: "Wall", value: (rank) => rank.wall_ns, show: (ns) => time(ns) },
    ...costColumns(report.ranks),
  ]);
}

const [MARGIN, AXIS, LANE, NARROWEST] = [180, 22, 24, 100];

function drawAxis(chart, [from, to], x, height) {
  const rough = (to - from) / Math.max(2, (chart.clientWidth - MARGIN) / 90);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  for (let at = Math.ceil(from / step) * step; at < to - step / 2; at += step) {
    chart.append(svg("line", { x1: x(at), x2: x(at), y1: 4, y2: height }), svg("text", { x: x(at) + 4, y: 14 }, time(at, 12)));
  }
}

// A span of several operations is as solid as they kept the device busy.
function drawSpans(chart, spans, x, top) {
  for (const { activity, row, cost, time: { start, end } } of spans) {
    const what = row === null ? "Several lines" : `${place(labels[row])} ${variable(labels[row])}`;
    const facts = [count(cost.count, "operation"), cost.bytes && size(cost.bytes), time(cost.ns)].filter(Boolean);
    chart.append(svg("rect", {
      class: "span", x: x(start), width: Math.max(1, x(end) - x(start)), y: top + 3, height: LANE - 6,
      fill: `var(--${activity})`, opacity: end > start ? Math.max(0.3, cost.ns / (end - start)) : 1,
    }, svg("title", {}, `${what}\n${facts.join(", ")}`)));
  }
}

function drawMemory(chart, levels, x, top, peak) {
  const y = (bytes) => top + 2 * LANE - 2 - (bytes / peak) * (2 * LANE - 8);
  const steps = levels.map((level) => `H${x(level.time)}V${y(level.highest)}h0.5V${y(level.last)}`).join("");
  chart.append(svg("path", { class: "memory", d: `M${x(0)},${y(0)}${steps}H${x(Infinity)}V${y(0)}Z`, fill: "var(--allocate)", opacity: 0.55 }));
}

function drawTimeline([from, to]) {
  const chart = find("#chart"), width = chart.clientWidth - MARGIN;
  const x = (at) => MARGIN + Math.min(1, Math.max(0, (at - from) / (to - from))) * width;
  const lanes = svg("g", {});
  let top = AXIS;
  const label = (text, offset = 0) => lanes.append(svg("text", { x: 0, y: top + 16 + offset }, text));
  for (const { number, peak_bytes } of report.devices) {
    for (const [kind, { name }] of Object.entries(KINDS)) {
      const spans = timeline.spans.filter((span) => span.device == number && span.activity == kind);
      if (!spans.length) continue;
      label(`Device ${number}: ${name.toLowerCase()}`);
      drawSpans(lanes, spans.filter((span) => span.time.end >= from && span.time.start <= to), x, top);
      top += LANE;
    }
    if (!peak_bytes) continue;
    label(`Device ${number}: memory`);
    label(`up to ${size(peak_bytes)}`, 16);
    drawMemory(lanes, timeline.levels.filter((level) => level.device == number).sort((a, b) => a.time - b.time), x, top, peak_bytes);
    top += 2 * LANE;
  }
  chart.replaceChildren();
  chart.setAttribute("height", top);
  drawAxis(chart, [from, to], x, top);
  chart.append(lanes);
}

function showTimeline() {
  const chart = find("#chart"), whole = Math.max(report.wall_ns, NARROWEST);
  let view;
  const show = (from, to) => {
    const length = Math.min(whole, Math.max(NARROWEST, to - from)), start = Math.max(0, Math.min(from, whole - length));
    drawTimeline((view = [start, start + length]));
  };
  const part = (from, to) => show(...[from, to].map((share) => view[0] + share * (view[1] - view[0])));
  find("#zoom-in").onclick = () => part(0.25, 0.75);
  find("#earlier").onclick = () => part(-0.5, 0.5);
  find("#later").onclick = () => part(0.5, 1.5);
  find("#whole").onclick = () => show(0, whole);
  chart.onpointerdown = (down) => {
    const left = chart.getBoundingClientRect().left;
    const ends = (event) => [down, event].map(({ clientX }) => Math.max(MARGIN, clientX - left)).sort((a, b) => a - b);
    const band = chart.appendChild(svg("rect", { height: "100%", fill: "var(--kernel)", opacity: 0.2 }));
    onpointermove = (move) => fill(band, { x: ends(move)[0], width: ends(move)[1] - ends(move)[0] }, []);
    onpointerup = onpointercancel = (up) => {
      onpointermove = onpointerup = onpointercancel = null;
      band.remove();
      const [from, to] = ends(up);
      if (up.type == "pointerup" && to - from > 3) part(...[from, to].map((at) => (at - MARGIN) / (chart.clientWidth - MARGIN)));
    };
  };
  onresize = () => show(...view);
  find("#timeline").hidden = false;
  show(0, whole);
}

showTotals();
showWaste();
showTables();
if (timeline?.spans.length) showTimeline();
