// A session's versions as reporting/versions.py sends them, and the lives of its items. Nothing here draws.

const SHELVED = ["shelved", "earlier", "outdated"];
const FATES = { replace: "replaced", retire: "retired", evict: "evicted", expire: "expired" };
const HEIR = /^(superseded by|restored as) item (\d+)$/;

function itemOf(
  texts,
  [id, field, text, speaker, updater, turn, pinned, expires, accepted, supported, waiting, spans],
) {
  return {
    id,
    turn,
    pinned,
    expires,
    accepted,
    supported,
    waiting,
    spans,
    field: texts[field],
    text: texts[text],
    speaker: texts[speaker],
    updater: texts[updater],
  };
}

function versionOf(texts, row) {
  const [number, above, turn, time, origin, updater, tokens, budget, room, estimated, exchange, ...rest] = row;
  const [failure, standIn, refused, changes, recalled, barred] = rest;
  const named = ([id, field, text]) => ({ id, field: texts[field], text: texts[text] });
  return {
    number,
    above,
    turn,
    time,
    tokens,
    budget,
    room,
    estimated,
    exchange,
    barred,
    origin: texts[origin],
    updater: texts[updater],
    failure: texts[failure],
    standIn: texts[standIn],
    refused: refused.map(([reason, id]) => ({ reason: texts[reason], id })),
    recalled: recalled.map(named),
    changes: changes.map(([op, item, old, reason, place]) => ({
      op: texts[op],
      item: item && itemOf(texts, item),
      old: old && named(old),
      reason: texts[reason],
      place: texts[place],
    })),
  };
}

/** The id of the item that took the place of a change's old one, if any did. */
const heirOf = (change) => change.item?.id ?? (Number(HEIR.exec(change.reason)?.[2]) || null);

class Tree {
  versions = new Map();
  last = -1;
  #lines = new Map();

  add({ texts, versions }) {
    for (const row of versions) {
      if (this.versions.has(row[0])) continue;
      const version = versionOf(texts, row);
      version.parent = this.versions.get(version.above);
      version.depth = version.parent ? version.parent.depth + 1 : 0;
      this.versions.set(version.number, version);
      this.last = Math.max(this.last, version.number);
    }
    return this;
  }

  at(number) {
    if (!this.versions.has(number)) throw new Error(`There is no version ${number} here.`);
    return this.versions.get(number);
  }

  /** A view needs at most a few lines, and each may be large. */
  line(number) {
    const line = this.#lines.get(number) ?? new Line(this.at(number));
    this.#lines.delete(number);
    this.#lines.set(number, line);
    if (this.#lines.size > 3) this.#lines.delete(this.#lines.keys().next().value);
    return line;
  }
}

/** The versions from the first to `tip`. */
class Line {
  #lives;

  constructor(tip) {
    this.tip = tip;
    this.versions = Array(tip.depth + 1);
    for (let version = tip; version; version = version.parent) this.versions[version.depth] = version;
    this.turns = this.versions.reduce((most, version) => Math.max(most, version.turn), 0);
  }

  has(version) {
    return this.versions[version.depth] === version;
  }

  /** The last version that is not past `turn`. */
  atTurn(turn) {
    return this.versions.findLast((version) => version.turn <= turn) ?? this.versions[0];
  }

  /** By id and in order of birth, every item that the line ever held. */
  get lives() {
    if (this.#lives) return this.#lives;
    const lives = (this.#lives = new Map());
    for (const version of this.versions) {
      for (const { item } of version.changes) if (item) lives.set(item.id, new Life(item, version));
      for (const change of version.changes) {
        lives.get(change.old?.id)?.steps.push({ version, change });
        if (change.old) lives.get(heirOf(change))?.forebears.push({ version, change });
      }
      for (const id of version.barred) lives.get(id)?.steps.push({ version, change: { op: "bar", place: "gone" } });
      for (const { id } of version.recalled) lives.get(id)?.recalls.push(version);
    }
    return lives;
  }
}

class Life {
  /** What was done to the item, and the changes by which it took the place of others. Each has its version. */
  steps = [];
  forebears = [];
  recalls = [];

  constructor(item, born) {
    Object.assign(this, { item, born });
  }

  /** "state", one of SHELVED, "gone", or "unborn". */
  placeAt(version) {
    if (this.born.depth > version.depth) return "unborn";
    return this.moveBy(version)?.change.place ?? "state";
  }

  /** The last step up to `version` that put it somewhere. */
  moveBy(version) {
    return this.steps.findLast((it) => it.change.place && it.version.depth <= version.depth);
  }

  itemAt(version) {
    const last = this.steps.findLast((it) => it.change.op.endsWith("pin") && it.version.depth <= version.depth);
    return last ? { ...this.item, pinned: last.change.op === "pin" } : this.item;
  }

  /** The step by which it left the state. */
  get leaving() {
    return this.steps.find((it) => it.change.place);
  }

  /** The version that took in its words, which for a copy is older than its birth. */
  get source() {
    if (this.item.speaker === "hand") return null;
    let version = this.born;
    while (version && !(version.exchange && version.turn === this.item.turn)) version = version.parent;
    return version;
  }
}

const TYPED = {
  ø: "o",
  ł: "l",
  đ: "d",
  ħ: "h",
  ı: "i",
  æ: "ae",
  œ: "oe",
  ß: "ss",
  ς: "σ",
  "‘": "'",
  "’": "'",
  "“": '"',
  "”": '"',
  "‐": "-",
  "–": "-",
};

/** As `langquant.text.plain`: a text as somebody might type it. */
function plain(text) {
  const folded = text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f\p{Cf}]/gu, "");
  return folded.replace(/[^\0-\x7f]/g, (letter) => TYPED[letter] ?? letter);
}

const wordsOf = (text) => plain(text).split(/\s+/).filter(Boolean);

function matches(item, words) {
  item.plain ??= plain(item.text);
  return words.every((word) => item.plain.includes(word));
}
