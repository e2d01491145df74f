// Where a session's data comes from: the server, or the file itself. The views cannot tell.
// A server's answer takes time, so a question throws WAITING, and the page is drawn again once it can be answered.

const report = JSON.parse(byId("data").textContent);
const LIVE = !report;
const WAITING = Symbol("waiting");

/** For a part that the rest of a view need not wait for. */
function ifReady(ask) {
  try {
    return ask();
  } catch (error) {
    if (error !== WAITING) throw error;
  }
}

/** A browser may forbid storage, and the page then forgets. */
function stored(storage, name, value) {
  try {
    if (value !== undefined) window[storage].setItem(name, value);
    return window[storage].getItem(name);
  } catch {
    return value;
  }
}

let apiKey = stored("sessionStorage", "key") ?? "";

async function call(name, body) {
  const headers = { "Content-Type": "application/json", ...(apiKey && { Authorization: `Bearer ${apiKey}` }) };
  let response, answer;
  try {
    response = await fetch(`page/${name}`, { method: "POST", headers, body: JSON.stringify(body) });
    answer = await response.json();
  } catch {
    throw new Error("The server did not answer. Check that `langquant serve` is running, and try again.");
  }
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

/** One session, between two erasures. Its versions never change, so what was fetched stays true. */
class ServerSource {
  hasTranscript = true;
  #tree = new Tree();
  #sizes = new Map();
  #answers = new Map();
  #busy = new Set();

  constructor(session) {
    this.session = session;
  }

  /** One call of a kind is under way at a time, so that a moving slider asks only for where it has got to. */
  #ask(name, body, take = (answer) => answer, about = "") {
    const key = JSON.stringify([name, about || body]);
    const known = this.#answers.get(key);
    this.#answers.delete(key);
    if (known) {
      this.#answers.set(key, known);
      if (known.error) throw known.error;
      return known.value;
    }
    if (this.#busy.has(name)) throw WAITING;
    this.#busy.add(name);
    call(name, { session: this.session.id, ...body })
      .then((answer) => ({ value: take(answer) }))
      .catch((error) => ({ error }))
      .then((outcome) => {
        this.#answers.set(key, outcome);
        if (this.#answers.size > 60) this.#answers.delete(this.#answers.keys().next().value);
        this.#busy.delete(name);
        draw();
      });
    throw WAITING;
  }

  forgetErrors() {
    for (const [key, { error }] of this.#answers) if (error) this.#answers.delete(key);
  }

  /** Fetches what is new before the page shows it, so that no part of a view blinks. */
  async follow(session) {
    const after = this.#tree.last;
    if (after >= 0 && newest(session) > after) this.#tree.add(await call("history", { session: session.id, after }));
  }

  tree() {
    const after = this.#tree.last;
    if (newest(this.session) > after)
      this.#ask("history", { after }, (part) => this.#tree.add(part), [after, newest(this.session)]);
    return this.#tree;
  }

  moment(version) {
    return this.#ask("moment", { version }, ({ part, items, ...rest }) => ({
      ...rest,
      version: versionOf(part.texts, part.versions[0]),
      items: items.map((it) => itemOf(part.texts, it)),
    }));
  }

  /** Until the rest have come, this gives those that it has. */
  sizes(line) {
    const exchanges = line.versions.map((it) => it.exchange).filter((it) => it && !this.#sizes.has(it));
    const take = (found) => exchanges.forEach((it) => this.#sizes.set(it, found[it] ?? 0));
    if (exchanges.length) ifReady(() => this.#ask("sizes", { exchanges }, take, [line.tip.number]));
    return this.#sizes;
  }

  said(exchanges) {
    return this.#ask("said", { exchanges });
  }

  mentions(text) {
    return this.#ask("mentions", { text }, undefined, [text, newest(this.session)]);
  }

  scores(revs) {
    return this.#ask("scores", { revs }, undefined, [revs, this.session.branches, this.session.version]);
  }

  recall(message, version) {
    return this.#ask("recall", { message, version }, ({ part, items, ...rest }) => ({
      ...rest,
      items: items.map(([it, place]) => ({ item: itemOf(part.texts, it), place })),
    }));
  }
}

const newest = (session) => Math.max(session.version, ...session.branches.map(([, tip]) => tip));

// A scaffold is rebuilt from the nearest one kept, so this bounds the steps that a move of the slider takes.
const KEEP_EVERY = 50;

class FileSource {
  hasTranscript = Boolean(report.said);
  #tree = new Tree().add(report.history);
  #sizes = new Map(Object.entries(report.sizes));
  #moments = new Map();
  session = { ...report, id: "", turn: this.#tree.at(report.version).turn };

  tree() {
    return this.#tree;
  }

  /** Any line through the version will do, so the one that the view has is used if it can be. */
  moment(number, line) {
    if (this.#moments.size > 8) this.#moments.clear();
    if (this.#moments.has(number)) return this.#moments.get(number);
    const version = this.#tree.at(number);
    const [items, texts] = [[], report.history.texts];
    let shelved = 0;
    for (const life of (line?.has(version) ? line : this.#tree.line(number)).lives.values()) {
      const place = life.placeAt(version);
      if (place === "state") items.push(life.itemAt(version));
      else if (SHELVED.includes(place)) shelved++;
    }
    const scaffold = this.#entries(version).map((entry) => report.entries[entry].map((at) => texts[at]).join(""));
    return this.#moments.set(number, { version, items, shelved, scaffold }).get(number);
  }

  #entries(version) {
    const steps = [];
    for (; version && !version.entries; version = version.parent) steps.push(version);
    let entries = version?.entries ?? [];
    for (const step of steps.reverse()) {
      const before = entries;
      entries = report.pieces[step.number].flatMap((it) => (it.length ? before.slice(it[0], it[0] + it[1]) : it));
      if (step.depth % KEEP_EVERY === 0) step.entries = entries;
    }
    return entries;
  }

  sizes() {
    return this.#sizes;
  }

  said() {
    return report.said ?? {};
  }

  mentions(text) {
    if (!report.said) return null;
    this.messages ??= Object.entries(report.said).flatMap(([id, said]) =>
      Object.values(said).map((text) => ({ id, text })),
    );
    const words = wordsOf(text);
    return [...new Set(this.messages.filter((it) => matches(it, words)).map((it) => it.id))];
  }

  scores() {
    return report.scores;
  }
}
