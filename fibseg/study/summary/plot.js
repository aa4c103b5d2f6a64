// One tract's profiles, by a column of participants.tsv.

const COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4f2a", "#555"];
const MOST_LEVELS = 6;
const PLOT = { left: 58, right: 8, top: 6, bottom: 205, height: 230 };

// The groups are those of the whole study, so that each keeps its colour and its limits whatever
// is plotted. Many different numbers, such as ages, are cut into thirds.
function groupsBy(column) {
  const cellOf = (scan) => (column === "" ? "all" : scan.cells[column]);
  const cells = study.scans.map(cellOf).filter(Boolean);
  const numberOf = (cell) => Number(cell.replace(",", "."));
  let levelOf = (cell) => cell;
  if (new Set(cells).size > MOST_LEVELS && cells.every((cell) => isFinite(numberOf(cell)))) {
    const numbers = cells.map(numberOf).sort((a, b) => a - b);
    const limits = [1, 2, 3].map((third) => numbers[Math.ceil((third * numbers.length) / 3) - 1]);
    levelOf = (cell) => {
      const third = limits.findIndex((limit) => numberOf(cell) <= limit);
      return `${numbers.find((number) => !third || number > limits[third - 1])} to ${limits[third]}`;
    };
  }
  const titleOf = (scan) => (cellOf(scan) ? levelOf(cellOf(scan)) : "not given");
  const titles = [...new Set(study.scans.map(titleOf))];
  return titles
    .sort((a, b) => a.localeCompare(b, "en", { numeric: true }))
    .map((title, number) => ({
      title,
      color: COLORS[number] ?? `hsl(${(137.5 * number) % 360} 60% 40%)`,
      has: (scan) => titleOf(scan) === title,
    }));
}

function linesOf(tract, map, protocol) {
  return tract.tiles.flatMap((tile) => {
    const scan = study.scans[tile.scan];
    if (!tile.profiles[map.name] || String(scan.protocol) !== protocol) return [];
    const { verdict, isOwn, isOutdated } = holding(scan.name, tract.name, tile.seen);
    const isSure = tile.status !== "doubtful" || (verdict === "accepted" && isOwn && !isOutdated);
    const values = [...new Float32Array(bytesOf(tile.profiles[map.name]).buffer)].map((v) => v * map.scale);
    const counts = isSure && verdict !== "rejected" && !scan.isApart;
    return values.some(isFinite) ? [{ scan, values, counts }] : [];
  });
}

function meanOf(profiles) {
  return profiles[0].map((_, at) => {
    const values = profiles.map((profile) => profile[at]).filter(isFinite);
    return values.reduce((sum, value) => sum + value, 0) / values.length;
  });
}

function drawPlot(tract, menus, selectedScan) {
  const plot = byId("plot");
  const width = plot.getBoundingClientRect().width;
  plot.replaceChildren();
  plot.setAttribute("viewBox", `0 0 ${width} ${PLOT.height}`);
  byId("legend").replaceChildren();
  const map = study.maps.find((one) => one.name === menus.map);
  const isSelected = (line) => line.scan.name === selectedScan;
  const lines = map ? linesOf(tract, map, menus.protocol).filter((line) => line.counts || isSelected(line)) : [];
  if (!lines.length) return add(plot, "text", { x: PLOT.left, y: 110 }, "There is no profile to plot.");

  const all = lines.flatMap((line) => line.values).filter(isFinite).sort((a, b) => a - b);
  const margin = 0.05 * (all.at(-1) - all[0] || Math.abs(all[0]) || 1);
  const [low, high] = [all[0] - margin, all.at(-1) + margin];
  const x = (position) => PLOT.left + ((width - PLOT.left - PLOT.right) * position) / 99;
  const y = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * (value - low)) / (high - low);
  const draw = (values, attributes) => {
    const steps = values.map((value, at) =>
      isFinite(value) ? `${isFinite(values[at - 1]) ? "L" : "M"}${x(at)} ${y(value)}` : "",
    );
    return add(plot, "path", { d: steps.join(""), fill: "none", ...attributes });
  };
  const label = (text, x, y, anchor, more) => add(plot, "text", { x, y, "text-anchor": anchor, ...more }, text);

  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => (high - low) / size <= 6);
  for (let tick = Math.ceil(low / step); tick * step <= high; tick++) {
    draw(Array(100).fill(tick * step), { stroke: "#e3e7eb" });
    label(+(tick * step).toPrecision(5), PLOT.left - 6, y(tick * step) + 4, "end");
  }
  label(map.heading, -PLOT.bottom / 2, 12, "middle", { transform: "rotate(-90)" });
  const [first, last] = tract.ends;
  label(`position 0, ${first}`, x(0), 224, "start");
  label(`${last}, 99`, x(99), 224, "end");
  for (const position of width > 640 ? [25, 50, 75] : []) label(position, x(position), 224, "middle");

  for (const { title, color: stroke, has } of groupsBy(menus.column)) {
    const people = new Map();
    for (const line of lines.filter((line) => line.counts && has(line.scan))) {
      add(draw(line.values, { class: "one", stroke, opacity: 0.3 }), "title", {}, line.scan.name);
      people.set(line.scan.subject, [...(people.get(line.scan.subject) ?? []), line.values]);
    }
    if (!people.size) continue;
    draw(meanOf([...people.values()].map(meanOf)), { class: "mean", stroke, "stroke-width": 3 });
    add(byId("legend"), "b", { class: "figure" }, `━ ${title} (${people.size})`).style.color = stroke;
  }
  for (const line of lines.filter(isSelected)) {
    draw(line.values, { class: "focused", stroke: "#000", "stroke-dasharray": "5 3" });
    add(byId("legend"), "span", { class: "figure" }, `╌ ${line.scan.name}`);
  }
}
