// Verdicts and notes. A page cannot write beside itself, so the browser keeps the new ones until a
// run of batch has taken them in, and hands them over as a download.

const keyOf = (scan, tract) => JSON.stringify([scan, tract]);
const inTables = new Map(study.verdicts.map((row) => [keyOf(row.scan, row.tract), row]));

// By the scan's id and the tract. An id stands for the scan's content, whatever its name.
const storageKey = `fibseg verdicts ${study.id}`;
let drafts = new Map();

function recallDrafts() {
  try {
    drafts = new Map([...drafts, ...(JSON.parse(localStorage.getItem(storageKey)) ?? [])]);
  } catch {
    // The browser keeps nothing for this page; leaving it unsaved is still asked about.
  }
}

function storeDrafts() {
  try {
    localStorage.setItem(storageKey, JSON.stringify([...drafts]));
  } catch {
    // As in recallDrafts.
  }
}

// The tract is empty for the whole scan.
function rowOf(scan, tract) {
  const old = inTables.get(keyOf(scan, tract)) ?? { verdict: "", time: "", seen: "", note: "" };
  const draft = drafts.get(keyOf(scanNamed.get(scan)?.id, tract))?.row;
  return { ...old, ...(draft?.time > old.time ? draft : {}), scan, tract };
}

function changeRow(scan, tract, changes) {
  recallDrafts(); // another tab may have judged meanwhile
  const { verdict, seen, note, time } = rowOf(scan, tract);
  // The last verdict may come from a computer whose clock is ahead.
  const now = new Date(Math.max(Date.now(), Date.parse(time) + 1 || 0)).toISOString();
  const row = { verdict, seen, note, ...changes, time: now };
  drafts.set(keyOf(scanNamed.get(scan).id, tract), { row, isSaved: false });
  storeDrafts();
}

// The drafts that the tables do not have yet, each with its whole row.
function pendingDrafts() {
  const names = new Map(study.scans.map((scan) => [scan.id, scan.name]));
  return [...drafts].flatMap(([key, draft]) => {
    const [id, tract] = JSON.parse(key);
    if (!names.has(id)) return [];
    const row = rowOf(names.get(id), tract);
    const old = inTables.get(keyOf(row.scan, tract)) ?? { verdict: "", note: "" };
    const isNews = row.verdict !== old.verdict || row.note !== old.note || (row.verdict && row.seen !== old.seen);
    return row.time === draft.row.time ? [{ draft, row, isNews }] : [];
  });
}

// The verdict that holds: a rejected scan takes all its tracts along.
function holding(scan, tract, seen) {
  const [whole, own] = [rowOf(scan, ""), rowOf(scan, tract)];
  const row = own.verdict && whole.verdict !== "rejected" ? own : whole;
  const now = row.tract ? seen : (scanNamed.get(scan)?.seen ?? row.seen);
  const isOutdated = !!(row.verdict && row.seen) && row.seen !== now;
  return { verdict: row.verdict, isOwn: row.tract === tract, isOutdated };
}

function downloadVerdicts() {
  recallDrafts();
  const all = new Map(inTables);
  for (const { draft, row } of pendingDrafts()) {
    all.set(keyOf(row.scan, row.tract), row);
    draft.isSaved = true;
  }
  storeDrafts();
  const rows = [...all.values()];
  const columns = [...new Set([...study.verdictColumns, ...rows.flatMap(Object.keys)])];
  // A spreadsheet would take such a first letter for the start of a formula.
  const cell = (text) => `"${text.trim().replace(/^(?=[=+@-])/, "'").replaceAll('"', '""')}"`;
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column] ?? ""))];
  const text = lines.map((line) => line.map(cell).join(",") + "\n").join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = "verdicts.csv";
  link.click();
}
