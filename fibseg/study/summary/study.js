// What the page shows, and what the keys and the mouse do.

// All that is shown follows from this. It outlasts Back and reload, in which a browser would else
// restore the menus alone. `selected` is a scan and a tract, which is empty for a scan's card.
// `justJudged` tells that the selection has moved on by itself since the last of the `steps`.
const view = { menus: {}, selected: null, isLarge: false, steps: [], justJudged: false };
const viewKey = `fibseg view ${study.id}`;
const MOST_STEPS = 200;
const CHOICES = {
  tract: study.tracts.map((tract) => [tract.name, tract.name]),
  map: study.maps.map((map) => [map.name, map.heading]),
  column: [["", "nothing"], ...study.columns.map(([number, name]) => [String(number), name])],
  protocol: study.protocols.map(([number, text]) => [String(number), number ? `${number}: ${text}` : text]),
};
let shownTract = null;
let mayLeave = true;

const items = (selector = "[data-scan]") => [...document.querySelectorAll(selector)];
const itemOf = (place) => items().find(({ dataset }) => dataset.scan === place?.scan && dataset.tract === place.tract);
const titleOf = ({ scan, tract }) => `${scan}, ${tract || "the whole scan"}`;
const tell = (text) => (byId("told").textContent = text);

function showTiles(tract) {
  const views = viewsOf(tract);
  forgetSketches();
  byId("tiles").replaceChildren();
  for (const tile of tract.tiles) {
    const scan = study.scans[tile.scan];
    const element = add(byId("tiles"), "div", { class: "tile", tabindex: 0 });
    Object.assign(element.dataset, { scan: scan.name, tract: tract.name, seen: tile.seen });
    addSketches(add(element, "div", { class: "sketches" }), tile, views);
    const words = add(element, "div", { class: "words" });
    add(words, "a", { href: scan.report }, scan.name);
    add(words, "span", { class: "name" }, ` ${tract.name}`);
    const facts = add(words, "div", {});
    const confidence = tile.confidence === null ? "" : ` ${tile.confidence.toFixed(2)}`;
    const protocol = study.protocols.length > 1 ? `, protocol ${scan.protocol || "unknown"}` : "";
    add(facts, "span", { class: tile.status }, `${tile.status}${confidence}`);
    add(facts, "small", {}, ` ${tile.fibers} fibers${protocol} `);
    add(facts, "span", { class: "verdict" });
    add(words, "div", { class: "outlying" }, scan.isApart ? "made by an earlier release, so not compared" : tile.oddity);
    add(add(words, "div", {}), "small", {}, tile.reason);
    element.append(byId("controls").content.cloneNode(true));
    add(element.querySelector(".buttons"), "button", { "data-action": "enlarge" });
  }
  shownTract = tract;
}

function showVerdict(item, isSelected) {
  const { scan, tract, seen } = item.dataset;
  const { verdict, isOwn, isOutdated } = holding(scan, tract, seen);
  const own = rowOf(scan, tract);
  item.classList.toggle("selected", isSelected);
  item.classList.toggle("large", isSelected && view.isLarge);
  item.querySelector(".verdict").textContent =
    verdict && (isOwn ? "" : "scan ") + verdict + (isOutdated ? ", but changed since" : "");
  for (const word of ["accepted", "rejected"]) {
    item.classList.toggle(word, verdict === word);
    item.querySelector(`[data-action=${word}]`)?.setAttribute("aria-pressed", own.verdict === word);
  }
  item.querySelector("[data-action=enlarge]")?.replaceChildren(isSelected && view.isLarge ? "Close" : "Enlarge");
  const note = item.querySelector("textarea");
  if (note && note.value.trim() !== own.note.trim()) note.value = own.note;
}

function show() {
  for (const [id, choices] of Object.entries(study.tracts.length ? CHOICES : {})) {
    if (!choices.some(([value]) => value === view.menus[id])) view.menus[id] = choices[0]?.[0];
    byId(id).value = view.menus[id];
  }
  const tract = study.tracts.find((one) => one.name === view.menus.tract);
  if (tract && tract !== shownTract) showTiles(tract);
  const selected = itemOf(view.selected);
  view.isLarge &&= !!selected?.matches(".tile");
  for (const item of items()) showVerdict(item, item === selected);
  if (tract) drawPlot(tract, view.menus, selected?.dataset.scan);

  const pending = pendingDrafts().filter(({ isNews }) => isNews);
  const advice = pending.every(({ draft }) => draft.isSaved)
    ? "put the saved file beside this page, and run batch again"
    : "not saved yet";
  byId("pending").textContent = pending.length ? `${pending.length} not in the tables: ${advice}` : "";
  byId("undo").disabled = !view.steps.length;
  document.documentElement.style.setProperty("--bar", `${byId("bar").offsetHeight}px`);
  try {
    sessionStorage.setItem(viewKey, JSON.stringify(view));
  } catch {
    // The page then starts afresh after Back, its menus too.
  }
}

// The plot follows the selected scan's protocol.
function select(item, { scroll = true, focus = true } = {}) {
  view.justJudged = false;
  if (item) {
    const { scan, tract } = item.dataset;
    view.selected = { scan, tract };
    if (scanNamed.has(scan)) view.menus.protocol = String(scanNamed.get(scan).protocol);
  }
  show();
  if (focus) item?.focus({ preventScroll: true });
  if (scroll) item?.scrollIntoView({ block: "nearest" });
}

function chooseTract(name) {
  view.menus.tract = name;
  const { isLarge } = view;
  show();
  view.isLarge = isLarge;
  select(items(".tile")[0]);
}

function choose(menu) {
  if (menu.id === "tract") return chooseTract(menu.value);
  const isOfProtocol = (item) => String(scanNamed.get(item.dataset.scan).protocol) === menu.value;
  const stays = [itemOf(view.selected), ...items(".tile")].filter((item) => item?.matches(".tile"));
  const item = menu.id === "protocol" ? stays.find(isOfProtocol) : stays[0];
  view.menus[menu.id] = menu.value;
  if (!item) view.selected = null;
  menu.blur();
  select(item, { scroll: false });
}

function neighbour(by, { isRow = false } = {}) {
  const from = itemOf(view.selected);
  const row = items(from?.matches("section") || !shownTract ? "section" : ".tile");
  if (!from) return row[0];
  const columns = from.matches(".tile") && !view.isLarge ? getComputedStyle(byId("tiles")).gridTemplateColumns : "";
  return row[row.indexOf(from) + by * (isRow ? columns.split(" ").length : 1)] ?? from;
}

// Judging, and taking it back.

function change(item, tract, changes, kind) {
  const { scan } = item.dataset;
  const { verdict, seen, note } = rowOf(scan, tract);
  const step = { id: scanNamed.get(scan).id, tract, kind, before: { verdict, seen, note }, at: item.dataset.tract };
  const last = view.steps.at(-1);
  const isSameNote = kind === "note" && ["id", "tract", "kind"].every((key) => last?.[key] === step[key]);
  if (!isSameNote) view.steps = [...view.steps, step].slice(-MOST_STEPS);
  changeRow(scan, tract, changes);
  mayLeave = false;
}

function judge(item, verdict, { isWhole = false, goOn = false } = {}) {
  const scan = scanNamed.get(item.dataset.scan);
  if (!scan) return tell(`${item.dataset.scan} has no results to judge.`);
  const tract = isWhole ? "" : item.dataset.tract;
  change(item, tract, { verdict, seen: tract ? item.dataset.seen : scan.seen }, "verdict");
  const held = holding(scan.name, item.dataset.tract, item.dataset.seen).verdict;
  const stays = tract && held === "rejected" && verdict !== held ? " The whole scan is still rejected." : "";
  tell(`${titleOf({ scan: scan.name, tract })}: ${verdict || "undecided"}.${stays}`);
  select(goOn ? neighbour(1) : item, { scroll: goOn });
  view.justJudged = goOn;
  show();
}

function placeOf(step) {
  const scan = study.scans.find((one) => one.id === step?.id);
  return scan && { scan: scan.name, tract: step.at };
}

function undo() {
  const step = view.steps.pop();
  const place = placeOf(step);
  if (place) {
    changeRow(place.scan, step.tract, step.before);
    mayLeave = false;
    tell(`${titleOf({ ...place, tract: step.tract })}: the ${step.kind} is taken back.`);
    view.menus.tract = place.tract || view.menus.tract;
    view.selected = place;
    show();
  }
  select(itemOf(view.selected));
}

// Straight after a verdict, the user means what they have just judged, and not the next in line.
function writeNote() {
  const item = itemOf(view.justJudged ? placeOf(view.steps.at(-1)) : view.selected);
  select(item);
  item?.querySelector("textarea")?.focus();
}

function onSelected(action) {
  const item = itemOf(view.selected);
  return item ? action(item) : select(neighbour(0));
}

function enlarge(item, isLarge = !view.isLarge) {
  view.isLarge = isLarge;
  select(item);
}

function turnTract(by) {
  const at = study.tracts.indexOf(shownTract);
  if (shownTract) chooseTract(study.tracts.at((at + by) % study.tracts.length).name);
}

function save() {
  downloadVerdicts();
  mayLeave = true;
  tell("Saved as a download.");
  show();
}

const KEYS = {
  a: (isWhole) => onSelected((item) => judge(item, "accepted", { isWhole, goOn: true })),
  r: (isWhole) => onSelected((item) => judge(item, "rejected", { isWhole, goOn: true })),
  u: (isWhole) => (view.justJudged ? undo() : onSelected((item) => judge(item, "", { isWhole }))),
  z: undo,
  c: writeNote,
  s: save,
  enter: () => onSelected(enlarge),
  escape: () => view.isLarge && onSelected(enlarge),
};
const MOVES = {
  arrowleft: () => select(neighbour(-1)),
  arrowright: () => select(neighbour(1)),
  arrowup: () => select(neighbour(-1, { isRow: true })),
  arrowdown: () => select(neighbour(1, { isRow: true })),
  n: () => turnTract(1),
  p: () => turnTract(-1),
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const { target } = event;
  const isCommand = event.ctrlKey || event.metaKey;
  if (target.matches("textarea")) {
    if (event.isComposing || !["enter", "escape"].includes(key)) return;
    event.preventDefault();
    return select(target.closest("[data-scan]"));
  }
  const action = KEYS[key] ?? MOVES[key];
  if (!action || event.altKey || (isCommand && (event.shiftKey || !"zs".includes(key)))) return;
  if (key === "enter" && target.matches("a, button, select")) return;
  event.preventDefault(); // a menu that has the focus would turn to another tract
  if (!event.repeat || key in MOVES) action(event.shiftKey);
});

document.addEventListener("click", (event) => {
  const item = event.target.closest("[data-scan]");
  const action = event.target.dataset.action;
  if (event.target.closest("a[href]")) mayLeave = true; // the browser remembers the verdicts
  if (!item) return;
  if (action === "enlarge") return enlarge(item, !item.matches(".large"));
  if (!action) return select(item, { scroll: false, focus: false });
  const { scan, tract, seen } = item.dataset;
  const isSaidAlready = rowOf(scan, tract).verdict === action && !holding(scan, tract, seen).isOutdated;
  judge(item, isSaidAlready ? "" : action);
});

document.addEventListener("dblclick", ({ target }) => target.matches("canvas") && enlarge(target.closest(".tile")));

document.addEventListener("focusin", ({ target }) => {
  const item = target.closest("[data-scan]");
  if (item && item !== itemOf(view.selected)) select(item, { scroll: false, focus: false });
});

document.addEventListener("input", ({ target }) => {
  if (!target.matches("textarea")) return;
  const item = target.closest("[data-scan]");
  change(item, item.dataset.tract, { note: target.value.trim() }, "note");
  show();
});

byId("save").addEventListener("click", save);
byId("undo").addEventListener("click", undo);
addEventListener("beforeunload", (event) => mayLeave || event.preventDefault());
addEventListener("resize", show);
for (const moment of ["pageshow", "storage"]) {
  addEventListener(moment, () => {
    recallDrafts();
    show();
  });
}

for (const [id, choices] of Object.entries(study.tracts.length ? CHOICES : {})) {
  for (const [value, text] of choices) add(byId(id), "option", { value }, text);
  byId(id).addEventListener("change", (event) => choose(event.target));
}
for (const card of items("section[data-seen] > div")) card.append(byId("controls").content.cloneNode(true));
try {
  Object.assign(view, JSON.parse(sessionStorage.getItem(viewKey)));
} catch {
  // As in show.
}
recallDrafts();
show();

// A report links back with its scan's name. Whoever came from that scan's tile returns to it.
const linked = new URLSearchParams(location.hash.slice(1)).get("scan");
if (linked) {
  history.replaceState(null, "", location.href.split("#")[0]);
  select(itemOf(view.selected?.scan === linked ? view.selected : { scan: linked, tract: "" }));
}
