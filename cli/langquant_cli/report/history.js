// The session as data.py stored it: versions, the scaffold at each, and the lives of items. Nothing here draws.

const report = JSON.parse(document.getElementById("data").textContent);
const texts = report.texts;

// A scaffold is rebuilt from the nearest one kept, so this bounds the steps that a move of the slider takes.
const KEEP_EVERY = 50;
const FATES = { replace: "replaced", retire: "retired", evict: "evicted", expire: "expired" };
const SHELF = { shelved: "on the shelf", earlier: "on the shelf as an earlier version", outdated: "on the shelf as outdated" };

const versions = new Map();
for (const row of report.versions) {
  const [number, parentNumber, turn, time, origin, updater, tokens, budget, estimated, said, ...rest] = row;
  const [pieces, changes, failure, notes, exchange, recalled, moves] = rest;
  const parent = versions.get(parentNumber);
  versions.set(number, {
    number, parent, turn, time, tokens, budget, estimated, pieces, changes, notes, exchange, recalled, moves,
    origin: texts[origin],
    updater: texts[updater],
    failure: texts[failure],
    depth: parent ? parent.depth + 1 : 0,
    transcript: (parent?.transcript ?? 0) + said,
  });
}

const branches = report.branches.map(([name, head]) => {
  const line = [];
  for (let version = versions.get(head); version; version = version.parent) line.push(version);
  return { name, line: line.reverse() };
});

function changesOf(version) {
  return version.changes.map(([op, id, field, text, speaker, shortLived, pinned, oldId, oldText, reason]) => ({
    id, shortLived, pinned, oldId,
    op: texts[op],
    field: texts[field],
    text: texts[text],
    speaker: texts[speaker],
    oldText: texts[oldText],
    reason: texts[reason],
  }));
}

/** The scaffold of a version, as places in `report.entries`. */
function entriesOf(version) {
  const steps = [];
  for (; version && !version.entries; version = version.parent) steps.push(version);
  let entries = version?.entries ?? [];
  for (const step of steps.reverse()) {
    const next = [];
    for (const piece of step.pieces) {
      if (typeof piece === "number") next.push(piece);
      else for (let at = piece[0]; at < piece[0] + piece[1]; at++) next.push(entries[at]);
    }
    entries = next;
    if (step.depth % KEEP_EVERY === 0) step.entries = entries;
  }
  return entries;
}

/** The last version of a branch that is not past `turn`. */
function atTurn(branch, turn) {
  return branch.line.findLast((version) => version.turn <= turn) ?? branch.line[0];
}

function lastTurn(branch) {
  return (branch.lastTurn ??= branch.line.reduce((most, version) => Math.max(most, version.turn), 1));
}

/** Every item that a branch ever held, in order of birth. `born` is a version, and `gone` the one at which it left the state. */
function livesOf(branch) {
  if (branch.lives) return branch.lives;
  const lives = new Map();
  for (const version of branch.line) {
    for (const change of changesOf(version)) {
      const old = lives.get(change.oldId ?? change.id);
      if (old && change.op in FATES) {
        const by = change.text === old.text ? `as [${change.id}]` : `by “${change.text}”`;
        const why = change.op === "replace" ? by : change.reason && `(${change.reason})`;
        const fate = change.op === "replace" && version.origin === "restore" ? "restored" : FATES[change.op];
        old.fates.push({ version, fate, why });
        if (!old.gone) Object.assign(old, { gone: version, fate: FATES[change.op] });
      } else if (old) {
        old.pinned = change.op === "pin";
      }
      if (change.op === "add" || change.op === "replace") {
        const words = `${change.field} ${change.text}`.toLowerCase();
        lives.set(change.id, { ...change, words, born: version, gone: null, fate: "held", fates: [], moves: [], recalls: [] });
      }
    }
    for (const [id, place] of version.moves) lives.get(id)?.moves.push({ version, place: texts[place] });
    for (const id of version.recalled) lives.get(id)?.recalls.push(version);
  }
  branch.byId = lives;
  return (branch.lives = [...lives.values()]);
}

/** Where an item is at a version: "state", a key of SHELF, or "gone", which it also is before its birth. */
function placeAt(life, version) {
  if (life.born.depth > version.depth) return "gone";
  return life.moves.findLast((move) => move.version.depth <= version.depth)?.place ?? "state";
}

function recalledBy(branch, version) {
  livesOf(branch);
  return version.recalled.map((id) => branch.byId.get(id)).filter(Boolean);
}

function isLive(life, version) {
  return life.born.depth <= version.depth && !(life.gone && life.gone.depth <= version.depth);
}
