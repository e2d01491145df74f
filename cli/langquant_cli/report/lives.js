// Each item's lifetime as a bar. Only the rows in view exist, so the list costs the same however long it is.

const ROW_HEIGHT = 24;
const SPEAKERS = { user: "Said by the user", assistant: "Said by the assistant", tool: "Returned by a tool", hand: "Written by hand" };

function isOfKind(life, kind, version) {
  if (kind === "all") return true;
  if (kind === "shelf") return placeAt(life, version) in SHELF;
  if (kind === "recalled") return life.recalls.includes(version);
  if (kind === "lasting") return !life.shortLived;
  if (kind === "short-lived") return life.shortLived;
  return life.fate === kind;
}

class Lives {
  constructor(goTo) {
    this.goTo = goTo;
    this.list = byId("lives");
    this.list.addEventListener("scroll", () => this.draw());
    this.list.addEventListener("keydown", (event) => this.press(event));
    this.list.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      if (row) this.choose(row.ariaPosInSet - 1);
    });
    byId("search").addEventListener("input", () => this.filter());
    byId("fate").addEventListener("change", () => this.filter());
  }

  show(branch, version) {
    const followsVersion = ["shelf", "recalled"].includes(byId("fate").value);
    const changed = branch !== this.branch || (followsVersion && version !== this.version);
    Object.assign(this, { branch, version });
    if (changed) this.filter();
    else this.draw();
  }

  filter() {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const kind = byId("fate").value;
    const all = livesOf(this.branch);
    this.shown = all.filter((life) => isOfKind(life, kind, this.version) && words.every((word) => life.words.includes(word)));
    byId("found").textContent = `${count(this.shown.length)} of ${count(all.length)}`;
    byId("rows").style.height = `${this.shown.length * ROW_HEIGHT}px`;
    this.list.scrollTop = 0;
    this.chosen = -1;
    const hint = this.shown.length ? "Choose an item to see where it came from and where it went." : "No such item.";
    byId("life").replaceChildren(element("p", "quiet", hint));
    this.draw();
  }

  draw() {
    const first = Math.floor(this.list.scrollTop / ROW_HEIGHT);
    const visible = this.shown.slice(first, first + Math.ceil(this.list.clientHeight / ROW_HEIGHT) + 1);
    fill(byId("rows"), visible.map((life, at) => this.row(life, first + at)));
    this.list.style.setProperty("--now", this.percent(this.version.turn));
    this.list.setAttribute("aria-activedescendant", byId(`life-${this.chosen}`)?.id ?? "");
  }

  percent(turns) {
    return `${(100 * turns) / lastTurn(this.branch)}%`;
  }

  bar(kind, from, to) {
    const bar = element("span", `bar ${kind}`);
    bar.style.left = this.percent(from.turn);
    bar.style.width = this.percent((to?.turn ?? lastTurn(this.branch)) - from.turn);
    return bar;
  }

  row(life, at) {
    const left = life.moves.find(({ place }) => place === "gone")?.version;
    const bars = [
      ...(life.moves.some(({ place }) => place in SHELF) ? [this.bar("shelf", life.gone, left)] : []),
      this.bar(life.pinned && !life.gone ? "pinned" : life.fate, life.born, life.gone),
      ...life.recalls.map((version) => this.bar("recall", version, version)),
    ];
    const row = element(
      "div",
      isLive(life, this.version) ? "row" : "row absent",
      element("span", "field", life.field.replaceAll("_", " ")),
      element("bdi", "text", life.text.slice(0, 200)),
      element("span", "track", ...bars),
    );
    row.style.top = `${at * ROW_HEIGHT}px`;
    return withAttributes(row, {
      id: `life-${at}`,
      role: "option",
      "aria-selected": at === this.chosen,
      "aria-posinset": at + 1,
      "aria-setsize": this.shown.length,
    });
  }

  press(event) {
    const page = Math.floor(this.list.clientHeight / ROW_HEIGHT);
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    if (event.key === "Enter" && this.chosen >= 0) this.goTo(this.shown[this.chosen].born);
    if (!(event.key in steps) || !this.shown.length) return;
    event.preventDefault();
    this.choose(Math.max(0, Math.min(this.chosen + steps[event.key], this.shown.length - 1)));
  }

  choose(at) {
    const life = this.shown[(this.chosen = at)];
    const link = (version) => {
      const button = element("button", "link", `turn ${count(version.turn)}`);
      button.addEventListener("click", () => this.goTo(version));
      return button;
    };
    const last = placeAt(life, this.branch.line.at(-1));
    const end = [
      ...life.fates.flatMap(({ version, fate, why }) => [`; ${fate} in `, link(version), why && ` ${why}`]),
      ...life.recalls.flatMap((version, nth) => [nth ? ", " : "; recalled in ", link(version)]),
      `; ${SHELF[last] ?? (last === "state" ? "held" : "gone")} at the end`,
    ];
    byId("life").replaceChildren(
      element("p", "", element("span", "quiet", `[${life.id}] `), element("bdi", "", life.text)),
      element("p", "quiet", `${SPEAKERS[life.speaker]}${life.pinned ? ", pinned" : ""}; added in `, link(life.born), ...end),
    );
    const top = at * ROW_HEIGHT;
    this.list.scrollTop = Math.min(top, Math.max(this.list.scrollTop, top + ROW_HEIGHT - this.list.clientHeight));
    this.draw();
  }
}
