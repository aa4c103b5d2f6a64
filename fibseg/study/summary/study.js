"use strict";
const byId = (id) => document.getElementById(id);
const study = JSON.parse(byId("data").textContent);
const scanNamed = new Map(study.scans.map((scan) => [scan.name, scan]));
const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

function add(parent, tag, attributes, text) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text ?? "";
  return parent.appendChild(element);
}

// Verdicts. A page cannot write beside itself, so the browser keeps the new ones until a run of
// batch has taken them in, and hands them over as a download.

const storageKey = "fibseg verdicts " + location.pathname;
const keyOf = (scan, tract) => JSON.stringify([scan, tract]);
const verdicts = new Map(study.verdicts.map((row) => [keyOf(row.scan, row.tract), row]));
const pending = new Map();
let isSaved = true;

function recall() {
  try {
    for (const row of JSON.parse(localStorage.getItem(storageKey)) ?? []) {
      const key = keyOf(row.scan, row.tract);
      if (scanNamed.has(row.scan) && row.time > (verdicts.get(key)?.time ?? "")) {
        verdicts.set(key, row);
        pending.set(key, row);
      }
    }
  } catch {
    // The browser keeps nothing for this page; leaving it unsaved is still asked about.
  }
}

function remember() {
  try {
    localStorage.setItem(storageKey, JSON.stringify([...pending.values()]));
  } catch {
    // As in recall.
  }
}

function judge(scan, tract, seen, verdict) {
  recall(); // another tab may have judged meanwhile
  const key = keyOf(scan, tract);
  const time = new Date().toISOString();
  const row = { ...verdicts.get(key), scan, tract, verdict, time, seen };
  verdicts.set(key, row);
  pending.set(key, row);
  isSaved = false;
  remember();
  showVerdicts();
}

// The verdict that holds: a rejected scan takes all its tracts along.
function holding(scan, tract, seen) {
  const whole = verdicts.get(keyOf(scan, ""));
  const own = verdicts.get(keyOf(scan, tract));
  const row = own?.verdict && whole?.verdict !== "rejected" ? own : whole;
  if (!row?.verdict) return { verdict: "" };
  const now = row.tract ? seen : scanNamed.get(scan).seen;
  return { verdict: row.verdict, isOwn: row === own, isOutdated: !!row.seen && row.seen !== now };
}

function showVerdicts() {
  for (const element of document.querySelectorAll("[data-scan]")) {
    const { scan, tract, seen } = element.dataset;
    const { verdict, isOwn, isOutdated } = holding(scan, tract, seen);
    for (const word of ["accepted", "rejected"]) element.classList.toggle(word, verdict === word);
    element.querySelector(".verdict").textContent =
      verdict && (isOwn ? "" : "scan ") + verdict + (isOutdated ? ", but changed since" : "");
  }
  const advice = isSaved ? "save, then run batch again with --verdicts FILE" : "not saved yet";
  byId("pending").textContent = pending.size ? `${pending.size} not in the tables: ${advice}` : "";
  drawPlot();
}

function save() {
  recall();
  const rows = [...verdicts.values()];
  const columns = [...new Set([...study.verdictColumns, ...rows.flatMap(Object.keys)])];
  // A spreadsheet would take such a first letter for the start of a formula.
  const cell = (text) => `"${text.replace(/^(?=[=+@-])/, "'").replaceAll('"', '""')}"`;
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column] ?? ""))];
  const text = lines.map((line) => line.map(cell).join(",") + "\n").join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = "verdicts.csv";
  link.click();
  isSaved = true;
  showVerdicts();
  byId("pending").textContent = "Saved. Put the file beside this page, and run batch again.";
}

// One tract in everyone.

const VIEWS = [
  { right: 1, up: 2, sides: "PA" },
  { right: 0, up: 2, sides: "LR" },
  { right: 0, up: 1, sides: "LR" },
];
const PANE = 128;
const currentTract = () => study.tracts[byId("tract").value];

// The two views in which the tract is longest, the same for every scan.
function viewsOf(tract) {
  const travel = [0, 0, 0];
  for (const tile of tract.tiles) {
    const points = bytesOf(tile.sketch);
    for (let at = 3; at < points.length; at++) {
      if (Math.floor(at / 3) % study.sketchPoints) travel[at % 3] += Math.abs(points[at] - points[at - 3]);
    }
  }
  const across = travel[1] > travel[2] ? 2 : 1; // either shows the side
  return travel[0] > Math.max(travel[1], travel[2]) ? [1, 2] : [0, across];
}

function drawTile(canvas, tile, views) {
  const context = canvas.getContext("2d");
  const points = bytesOf(tile.sketch);
  views.forEach((view, pane) => {
    const { right, up, sides } = VIEWS[view];
    const backdrop = new Image();
    backdrop.onload = () => {
      const size = 2 * PANE;
      const scale = size / 255;
      context.drawImage(backdrop, pane * size, 0, size, size);
      context.beginPath();
      for (let at = 0; at < points.length; at += 3) {
        const step = (at / 3) % study.sketchPoints ? "lineTo" : "moveTo";
        context[step](pane * size + scale * points[at + right], size - scale * points[at + up]);
      }
      Object.assign(context, { strokeStyle: "#ffd24a", fillStyle: "#ddd", font: "20px sans-serif" });
      context.stroke();
      context.fillText(sides[0], pane * size + 4, size - 6);
      context.fillText(sides[1], (pane + 1) * size - 20, size - 6);
    };
    backdrop.src = "data:image/png;base64," + study.scans[tile.scan].backdrops[view];
  });
}

function showTract() {
  const tract = currentTract();
  const views = viewsOf(tract);
  byId("tiles").replaceChildren();
  for (const tile of tract.tiles) {
    const scan = study.scans[tile.scan];
    const element = add(byId("tiles"), "div", { class: "tile", tabindex: 0 });
    Object.assign(element.dataset, { scan: scan.name, tract: tract.name, seen: tile.seen });
    drawTile(add(element, "canvas", { width: 4 * PANE, height: 2 * PANE }), tile, views);
    add(element, "a", { href: scan.report, tabindex: -1 }, scan.name);
    const confidence = tile.confidence === null ? "" : ` ${tile.confidence.toFixed(2)}`;
    const protocol = study.protocols.length > 1 ? `, protocol ${scan.protocol || "unknown"}` : "";
    add(element, "span", { class: tile.status }, ` ${tile.status}${confidence}`);
    add(element, "small", {}, ` ${tile.fibers} fibers${protocol} `);
    add(element, "span", { class: "verdict" });
    add(element, "div", { class: "outlying" }, tile.oddity);
    add(add(element, "div", {}), "small", {}, tile.reason);
  }
  showVerdicts();
}

// The profiles, by a column of participants.tsv.

const COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4f2a", "#555"];
const MOST_LEVELS = 6;

// Return the lines by group. Many different numbers, such as ages, are cut into thirds.
function grouped(lines, column) {
  const cellOf = (line) => (column === "" ? "all" : line.scan.cells[column]);
  const cells = lines.map(cellOf).filter(Boolean);
  const numberOf = (cell) => Number(cell.replace(",", "."));
  let titleOf = (cell) => cell;
  if (new Set(cells).size > MOST_LEVELS && cells.every((cell) => isFinite(numberOf(cell)))) {
    const numbers = cells.map(numberOf).sort((a, b) => a - b);
    const limits = [1, 2, 3].map((third) => numbers[Math.ceil((third * numbers.length) / 3) - 1]);
    titleOf = (cell) => {
      const third = limits.findIndex((limit) => numberOf(cell) <= limit);
      return `${numbers.find((number) => !third || number > limits[third - 1])} to ${limits[third]}`;
    };
  }
  const groups = new Map();
  for (const line of lines) {
    const title = cellOf(line) ? titleOf(cellOf(line)) : "not given";
    groups.set(title, [...(groups.get(title) ?? []), line]);
  }
  return [...groups].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
}

function plottedLines() {
  const tract = currentTract();
  const map = byId("map").value;
  return tract.tiles.flatMap((tile) => {
    const scan = study.scans[tile.scan];
    if (!tile.profiles[map] || String(scan.protocol) !== byId("protocol").value) return [];
    const { verdict, isOwn, isOutdated } = holding(scan.name, tract.name, tile.seen);
    const isSure = tile.status !== "doubtful" || (verdict === "accepted" && isOwn && !isOutdated);
    const values = [...new Float32Array(bytesOf(tile.profiles[map]).buffer)];
    const isEmpty = !values.some(isFinite);
    return isEmpty ? [] : [{ scan, values, counts: isSure && verdict !== "rejected" }];
  });
}

function drawPlot() {
  const plot = byId("plot");
  if (!plot) return;
  plot.replaceChildren();
  byId("legend").replaceChildren();
  const focused = document.activeElement?.dataset?.scan;
  const lines = plottedLines().filter((line) => line.counts || line.scan.name === focused);
  if (!lines.length) return add(plot, "text", { x: 70, y: 110 }, "There is no profile to plot.");
  const all = lines.flatMap((line) => line.values).filter(isFinite).sort((a, b) => a - b);
  const margin = 0.05 * (all.at(-1) - all[0] || Math.abs(all[0]) || 1);
  const [low, high] = [all[0] - margin, all.at(-1) + margin];
  const x = (position) => 70 + (820 * position) / 99;
  const y = (value) => 205 - (200 * (value - low)) / (high - low);
  const draw = (values, attributes) => {
    const steps = values.map((value, at) =>
      isFinite(value) ? `${isFinite(values[at - 1]) ? "L" : "M"}${x(at)} ${y(value)}` : "",
    );
    return add(plot, "path", { d: steps.join(""), fill: "none", ...attributes });
  };
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => (high - low) / size <= 6);
  for (let tick = Math.ceil(low / step); tick * step <= high; tick++) {
    const value = tick * step;
    draw(Array(100).fill(value), { stroke: "#e3e7eb" });
    add(plot, "text", { x: 64, y: y(value) + 4, "text-anchor": "end" }, +value.toPrecision(5));
  }
  const [first, last] = currentTract().ends;
  add(plot, "text", { x: x(0), y: 224 }, `position 0, ${first}`);
  add(plot, "text", { x: x(99), y: 224, "text-anchor": "end" }, `${last}, 99`);
  for (const position of [25, 50, 75]) {
    add(plot, "text", { x: x(position), y: 224, "text-anchor": "middle" }, position);
  }
  const counted = lines.filter((line) => line.counts);
  grouped(counted, byId("column").value).forEach(([title, members], number) => {
    const stroke = COLORS[number % COLORS.length];
    for (const line of members) {
      add(draw(line.values, { class: "one", stroke, opacity: 0.3 }), "title", {}, line.scan.name);
    }
    const means = members[0].values.map((_, at) => mean(members.map((m) => m.values[at]).filter(isFinite)));
    draw(means, { class: "mean", stroke, "stroke-width": 3 });
    const key = add(byId("legend"), "b", { class: "figure" }, `━ ${title} (${members.length})`);
    key.style.color = stroke;
  });
  for (const line of lines.filter((line) => line.scan.name === focused)) {
    draw(line.values, { class: "focused", stroke: "#000", "stroke-dasharray": "5 3" });
  }
}

// Keys.

const VERDICT_KEYS = new Map([["a", "accepted"], ["r", "rejected"], ["u", ""]]);

function moveFocus(from, by) {
  const selector = from?.matches("section") || !byId("tiles") ? "section[data-scan]" : ".tile";
  const row = [...document.querySelectorAll(selector)];
  row[from ? row.indexOf(from) + by : 0]?.focus();
}

function turnTract(by) {
  const menu = byId("tract");
  if (!menu) return;
  menu.selectedIndex = (menu.selectedIndex + by + menu.length) % menu.length;
  showTract();
  moveFocus(null, 0);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  const key = event.key.toLowerCase();
  const target = event.target.closest("[data-scan]");
  if (VERDICT_KEYS.has(key) && target && !event.repeat) {
    const { scan, tract, seen } = target.dataset;
    if (event.shiftKey || !tract) judge(scan, "", scanNamed.get(scan).seen, VERDICT_KEYS.get(key));
    else judge(scan, tract, seen, VERDICT_KEYS.get(key));
    if (key !== "u") moveFocus(target, 1);
  } else if (VERDICT_KEYS.has(key) && !target) moveFocus(null, 0);
  else if (key === "arrowright" || key === "arrowleft") moveFocus(target, key === "arrowleft" ? -1 : 1);
  else if (key === "n" || key === "p") turnTract(key === "n" ? 1 : -1);
  else if (key === "s") save();
  else return;
  event.preventDefault();
});
document.addEventListener("focusin", drawPlot);
byId("save").addEventListener("click", save);
addEventListener("beforeunload", (event) => isSaved || event.preventDefault());

recall();
remember();
if (study.tracts.length) {
  const menus = {
    tract: study.tracts.map((tract, number) => [number, tract.name]),
    map: study.maps,
    column: [["", "nothing"], ...study.columns],
    protocol: study.protocols.map(([number, text]) => [number, number ? `${number}: ${text}` : text]),
  };
  for (const [id, choices] of Object.entries(menus)) {
    for (const [value, text] of choices) add(byId(id), "option", { value }, text);
    byId(id).addEventListener("change", id === "tract" ? showTract : drawPlot);
  }
  showTract();
} else showVerdicts();
