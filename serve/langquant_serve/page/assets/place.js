// The reader's place. It lives in the address and nowhere else, so Back, a reload and a link all show the same.
// What the user types stays out of it: a browser's history would outlast an erasure.

const PLACE_KEYS = ["session", "view", "branch", "version", "item", "with"];
/** What is not part of the place: the texts in the boxes, and how far each list is unfolded. */
const ui = {
  query: "",
  message: "",
  find: "",
  limit: 40,
  fate: "lasting",
  zoom: false,
  scored: "",
  unfolded: new Map(),
  drawer: false,
};

/** An address that is yet to be written. Browsers refuse as many as a moving slider makes. */
let unwritten, writing;

function place() {
  const given = new URLSearchParams((unwritten ?? location.hash).slice(1));
  return Object.fromEntries(PLACE_KEYS.filter((key) => given.get(key)).map((key) => [key, given.get(key)]));
}

/** The address of this place with some of its parts changed. Null takes a part away. */
function href(changes) {
  const parts = { ...place(), ...changes };
  return `#${new URLSearchParams(PLACE_KEYS.filter((key) => parts[key] != null).map((key) => [key, parts[key]]))}`;
}

/** `replace` is for a slider and the like, whose steps should not each be one for Back. */
function go(changes, { replace } = {}) {
  if (replace) {
    unwritten = href(changes);
    writing ??= setTimeout(writeAddress, 350);
  } else {
    writeAddress();
    history.pushState(null, "", href(changes));
  }
  arrive();
}

function writeAddress() {
  if (unwritten) history.replaceState(null, "", unwritten);
  writing = unwritten = clearTimeout(writing);
}

const NOW = { branch: null, version: null, item: null };

/** The place, looked up in a session. Its getters ask the source, and so may have to wait. */
class Here {
  constructor(source) {
    const { session } = source;
    const given = place();
    Object.assign(this, { source, session, view: given.view ?? "memory", with: given.with });
    this.current = session.branch ?? "HEAD";
    this.tips = new Map([...session.branches, ...(session.branch ? [] : [["HEAD", session.version]])]);
    this.branch = given.branch && given.branch !== "HEAD" ? given.branch : this.current;
    this.number = given.version ? Number(given.version) : this.tips.get(this.branch);
    this.item = given.item && Number(given.item);
    this.isNow = this.number === session.version && this.branch === this.current;
    /** A change is sent with this, so that the server refuses it if the session has moved on since it was drawn. */
    this.seen = { version: session.version, branch: session.branch, erasures: session.erasures };
  }

  get moment() {
    if (!this.tips.has(this.branch)) throw new Error(`There is no branch “${this.branch}” here.`);
    if (!Number.isInteger(this.number) || this.number < 0) throw new Error("The address names no version.");
    return this.momentAt(this.number);
  }

  momentAt(number) {
    return this.source.moment(number, LIVE ? null : this.line);
  }

  get version() {
    return this.source.tree().at(this.moment.version.number);
  }

  /** The branch's line, or for a version that is not on it, the version's own. */
  get line() {
    const tree = this.source.tree();
    const line = tree.line(this.tips.get(this.branch));
    return line.has(tree.at(this.number)) ? line : tree.line(this.number);
  }

  /** An id means something only on its branch, so a link names that too. */
  toItem(id) {
    return { branch: this.branch, item: id };
  }

  toVersion(number) {
    const version = number === this.tips.get(this.branch) ? null : number;
    return { branch: version === null && this.branch === this.current && !this.item ? null : this.branch, version };
  }

  /** The branch whose line has `version`, as a place. */
  toWhere(version) {
    for (const [branch, tip] of [[this.branch, this.tips.get(this.branch)], ...this.tips]) {
      let at = this.source.tree().versions.get(tip);
      while (at && at.depth > version.depth) at = at.parent;
      if (at === version) return { branch, version: null };
    }
    return { branch: null, version: version.number };
  }

  colourOf(branch) {
    return `var(--branch-${[...this.tips.keys()].indexOf(branch) % 8})`;
  }
}

/** The first `step` of `list`, or as many as the reader has asked for, and a button for more. */
function folded(name, list, step, wording = "Show more") {
  const shown = ui.unfolded.get(name) ?? step;
  const unfold = () => (ui.unfolded.set(name, shown + Math.max(step, 100)), draw());
  return [
    list.slice(0, shown),
    list.length > shown && button(`${wording} (${count(list.length - shown)})`, unfold, { class: "more", key: "more" }),
  ];
}
