const $ = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const scene = JSON.parse($("#scene").textContent);
const [nx, ny, nz] = scene.shape;
const OPTIONS = {
  backColor: [0, 0, 0, 1],
  dragAndDropEnabled: false,
  loadingText: "",
  logLevel: "error",
  viewModeHotKey: "",
  clipPlaneHotKey: "",
};
const STRIPE_VOXELS = 2;

async function unpacked(selector) {
  const bytes = Uint8Array.from(atob($(selector).textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).arrayBuffer();
}

const arrays = await unpacked("#arrays");
const script = new Blob([await unpacked("#niivue")], { type: "text/javascript" });
const { Niivue, NVImage, NVMesh } = await import(URL.createObjectURL(script));

const TYPES = { u1: Uint8Array, u4: Uint32Array, f4: Float32Array };
const array = ([type, start, end]) => new TYPES[type](arrays.slice(start, end));
const rgb = (color) => [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
const isShown = (item) => $(`input[data-item="${scene.items.indexOf(item)}"]`).checked;
const shown = (kind) => scene.items.filter((item) => item.kind === kind && isShown(item));

function eachVoxel(stored, visit) {
  const runs = array(stored);
  for (let run = 0, voxel = 0; run < runs.length; run += 2) {
    voxel += runs[run];
    for (const end = voxel + runs[run + 1]; voxel < end; voxel++) visit(voxel);
  }
}

// The slices

const slices = new Niivue({
  ...OPTIONS,
  crosshairColor: [0.6, 0.6, 0.6, 1],
  crosshairWidth: 0.4,
  crosshairGap: 14,
  isRadiologicalConvention: scene.radiological,
  isOrientationTextVisible: false,
  isNearestInterpolation: true,
  sagittalNoseLeft: true,
  meshThicknessOn2D: 0,
});

function tractColors(grey, color) {
  // Where tracts overlap they take turns, in stripes that cross all three planes.
  const tracts = shown("tract");
  const count = new Uint8Array(grey.length);
  const seen = new Uint8Array(grey.length);
  for (const item of $("#possible")?.checked ? tracts : []) {
    const own = rgb(item.color);
    if (item.possible) eachVoxel(item.possible, (v) => color(v, own, 0.2));
  }
  for (const item of tracts) eachVoxel(item.mask, (v) => count[v]++);
  for (const item of tracts) {
    const own = rgb(item.color);
    eachVoxel(item.mask, (v) => {
      const diagonal = (v % nx) + (Math.floor(v / nx) % ny) + Math.floor(v / (nx * ny));
      if (Math.floor(diagonal / STRIPE_VOXELS) % count[v] === seen[v]++) color(v, own, 0.8);
    });
  }
}

function paint() {
  const grey = array(scene.images[$("#image").value].file).subarray(-nx * ny * nz);
  const pixels = slices.volumes[0].img;
  for (let v = 0; v < grey.length; v++) pixels.fill(grey[v], 3 * v, 3 * v + 3);
  const color = (v, own, opacity) => {
    for (let c = 0; c < 3; c++) pixels[3 * v + c] += opacity * (own[c] - pixels[3 * v + c]);
  };
  tractColors(grey, color);
  for (const item of shown("lesion").sort((a, b) => a.opacity - b.opacity)) {
    const [own, inside] = [rgb(item.color), new Uint8Array(grey.length)];
    eachVoxel(item.mask, (v) => (inside[v] = 1));
    eachVoxel(item.mask, (v) => {
      if ([1, nx, nx * ny].some((step) => !inside[v - step] || !inside[v + step])) color(v, own, 1);
    });
  }
  for (const item of shown("path")) eachVoxel(item.mask, (v) => color(v, rgb(item.color), 1));
  slices.updateGLVolume();
}

function goTo(voxel) {
  slices.scene.crosshairPos = voxel.map((at, axis) => (at + 0.5) / scene.shape[axis]);
  slices.drawScene();
  followCursor();
}

const cursor = () =>
  scene.shape.map((size, axis) => Math.floor(slices.scene.crosshairPos[axis] * size));

function followCursor() {
  for (const slider of all("[data-axis]")) slider.value = cursor()[slider.dataset.axis];
}

async function startSlices() {
  await slices.attachToCanvas($("#slices"), false);
  // The grey image's header serves for one in colour: NIfTI's type 128, of 24 bits.
  const file = new Uint8Array(352 + 3 * nx * ny * nz);
  file.set(array(scene.images[0].file).subarray(0, 352));
  new Int16Array(file.buffer, 70, 2).set([128, 24]);
  slices.addVolume(await NVImage.new(file.buffer, "slices.nii"));
  slices.setCustomLayout(
    [0, 1, 2].map((n) => ({ sliceType: n, position: [n / 3 + 0.02, 0, 0.293, 1] })),
  );
  slices.onLocationChange = followCursor;
  paint();
  goTo(scene.start);
}

// The 3D view

const space = new Niivue({ ...OPTIONS, show3Dcrosshair: false, crosshairWidth: 0 });

function addMesh(item) {
  const color = new Uint8Array([...rgb(item.color), 255]);
  if (!item.faces) color[3] = 0; // so NiiVue is told that these are lines
  const [points, parts] = [array(item.points), array(item.faces ?? item.offsets)];
  if (!points.length) return;
  const lines = item.faces ? [] : [null, [], [], []];
  item.mesh = new NVMesh(points, parts, "", color, item.opacity ?? 1, true, space.gl, ...lines);
  if (!item.faces) {
    const fiberRadius = item.kind === "path" ? 1 : 0.45;
    Object.assign(item.mesh, { fiberColor: "Fixed", fiberRadius, fiberLength: 0.1 });
    item.mesh.rgba255[3] = 255;
    item.mesh.updateMesh(space.gl);
  }
  space.meshes.push(item.mesh);
}

function lookFrom([x, y, z]) {
  const degrees = 180 / Math.PI;
  const azimuth = Math.hypot(x, y) < 1e-6 ? 0 : Math.atan2(-x, -y) * degrees;
  space.setRenderAzimuthElevation((azimuth + 360) % 360, Math.asin(z) * degrees);
  placeLetters();
}

function placeLetters() {
  const { renderAzimuth, renderElevation } = space.scene;
  const [, model] = space.calculateMvpMatrix(null, undefined, renderAzimuth, renderElevation);
  for (const letter of all("[data-side]")) {
    const [axis, sign] = JSON.parse(letter.dataset.side);
    const [right, up] = [sign * model[4 * axis], sign * model[4 * axis + 1]];
    const length = Math.hypot(right, up);
    letter.hidden = length < 0.4; // that side faces the eye, or away from it
    letter.style.left = `calc(50% + ${right / length} * min(46cqw, 62cqh))`;
    letter.style.top = `${50 - (45 * up) / length}%`;
  }
}

async function startSpace() {
  await space.attachToCanvas($("#space"), true);
  // What is translucent must be drawn last.
  for (const item of scene.items) if (!item.faces) addMesh(item);
  for (const item of scene.items) if (item.faces) addMesh(item);
  addMesh(scene.brain);
  space.onAzimuthElevationChange = placeLetters;
  space.scene.volScaleMultiplier = 1.15;
  lookFrom([scene.start[0] > nx / 2 ? 1 : -1, 0, 0]);
}

function showChosen() {
  for (const item of scene.items) if (item.mesh) item.mesh.visible = isShown(item);
  space.drawScene();
  paint();
}

if (document.createElement("canvas").getContext("webgl2")) {
  await startSlices();
  await startSpace();
  for (const control of all("input[type=checkbox], select")) control.onchange = showChosen;
  for (const button of all("[data-eye]")) {
    button.onclick = () => lookFrom(JSON.parse(button.dataset.eye));
  }
  for (const button of all("[data-place]")) {
    button.onclick = () => goTo(scene.items[button.dataset.place].place);
  }
  for (const slider of all("[data-axis]")) {
    slider.oninput = () =>
      goTo(cursor().map((at, axis) => (axis === +slider.dataset.axis ? +slider.value : at)));
  }
  $("#status").hidden = true;
} else {
  $("#status").textContent = "This browser has no WebGL 2, so it can show no pictures here.";
}
document.body.dataset.ready = "";
