// A tract on its brain. As in the reports, the patient's right is on the left.

// By the axis that is looked along. The axis `across` runs leftward.
const VIEWS = [
  { across: 1, up: 2, sides: "AP" },
  { across: 0, up: 2, sides: "RL" },
  { across: 0, up: 1, sides: "RL" },
];

// The views of a tract, the same for every scan. It is longest in the first two.
function viewsOf(tract) {
  const travel = [0, 0, 0];
  for (const tile of tract.tiles.slice(-20)) {
    const points = bytesOf(tile.sketch);
    for (let at = 3; at < points.length; at++) {
      if (Math.floor(at / 3) % study.sketchPoints) travel[at % 3] += Math.abs(points[at] - points[at - 3]);
    }
  }
  if (travel[0] > Math.max(travel[1], travel[2])) return [1, 2, 0];
  return travel[1] > travel[2] ? [0, 2, 1] : [0, 1, 2];
}

async function drawSketch(canvas, tile, view) {
  const backdrop = new Image();
  backdrop.src = "data:image/png;base64," + study.scans[tile.scan].backdrops[view];
  await new Promise((resolve) => (backdrop.onload = resolve));
  const width = canvas.clientWidth;
  const size = Math.round(width * Math.max(devicePixelRatio, 1.5));
  if (!size || size === canvas.width) return;
  canvas.width = canvas.height = size;
  const context = canvas.getContext("2d");
  const pixel = size / width;
  const { across, up, sides } = VIEWS[view];
  context.drawImage(backdrop, 0, 0, size, size);
  const points = bytesOf(tile.sketch);
  const place = (at) => [across, up].map((axis) => size * (1 - points[3 * at + axis] / 255));
  Object.assign(context, { strokeStyle: "#ffd24a99", lineWidth: pixel * (0.5 + width / 1000) });
  for (let first = 0; 3 * first < points.length; first += study.sketchPoints) {
    const last = first + study.sketchPoints - 1;
    context.beginPath();
    context.moveTo(...place(first));
    for (let at = first + 1; at < last; at++) {
      const [here, next] = [place(at), place(at + 1)];
      context.quadraticCurveTo(...here, (here[0] + next[0]) / 2, (here[1] + next[1]) / 2);
    }
    context.lineTo(...place(last));
    context.stroke();
  }
  Object.assign(context, { fillStyle: "#ddd", font: `${pixel * (10 + width / 80)}px sans-serif` });
  context.fillText(sides[0], 4 * pixel, size / 2);
  context.textAlign = "end";
  context.fillText(sides[1], size - 4 * pixel, size / 2);
}

// A study may have a thousand tiles, so each picture is drawn once it comes near the window.
const sketchOf = new WeakMap();
const redraw = (canvas) => drawSketch(canvas, ...sketchOf.get(canvas));
const resized = new ResizeObserver((entries) => entries.forEach((entry) => redraw(entry.target)));
const nearing = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && resized.observe(entry.target)),
  { rootMargin: "2000px" },
);

function addSketches(parent, tile, views) {
  for (const view of views) {
    const canvas = add(parent, "canvas", { width: 1, height: 1 });
    sketchOf.set(canvas, [tile, view]);
    nearing.observe(canvas);
  }
}

function forgetSketches() {
  nearing.disconnect();
  resized.disconnect();
}
