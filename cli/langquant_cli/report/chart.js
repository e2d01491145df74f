// The state's tokens against the transcript's and the budget, by turn.

const MARGIN = { top: 10, right: 22, bottom: 24, left: 48 };
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

/** Round numbers from 0 up to `most`, about `wanted` of them. */
function ticks(most, wanted) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / wanted, 1)));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * wanted >= most);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, at) => at * step);
}

class Chart {
  constructor(goToTurn) {
    this.svg = byId("chart");
    const pick = (event) => {
      if (event.buttons !== 1) return;
      const offset = event.clientX - this.svg.getBoundingClientRect().left - MARGIN.left;
      goToTurn(Math.round((offset / this.width) * this.turns));
    };
    this.svg.addEventListener("pointerdown", pick);
    this.svg.addEventListener("pointermove", pick);
  }

  draw(branch) {
    const box = this.svg.getBoundingClientRect();
    const height = box.height - MARGIN.top - MARGIN.bottom;
    const head = branch.line.at(-1);
    const others = branches.filter((other) => other !== branch);
    const budget = branch.line.reduce((most, it) => Math.max(most, it.turn ? it.budget : 0), head.budget);
    const most = 1.08 * Math.max(budget, byId("zoom").checked ? 0 : head.transcript);
    this.width = box.width - MARGIN.left - MARGIN.right;
    this.turns = lastTurn(branch);
    const x = (this.x = (turn) => MARGIN.left + (turn / this.turns) * this.width);
    const y = (this.y = (tokens) => MARGIN.top + height * (1 - tokens / most));

    // Of the versions of one turn, the last is drawn.
    const points = (line, key) =>
      line
        .filter((version, at) => version.turn !== line[at + 1]?.turn)
        .map((version) => `${x(version.turn).toFixed(1)},${y(version[key]).toFixed(1)}`)
        .join(" ");
    const curve = (className, line, key) => shape("polyline", { class: className, points: points(line, key) });
    const area = `${x(0)},${y(0)} ${points(branch.line, "tokens")} ${x(head.turn)},${y(0)}`;
    this.cursor = shape("line", { class: "cursor", y1: MARGIN.top, y2: y(0) });
    this.dot = shape("circle", { r: 4.5 });
    this.svg.replaceChildren(
      ...ticks(most, 5).flatMap((tokens) => [
        shape("line", { class: "grid", x1: x(0), x2: x(this.turns), y1: y(tokens), y2: y(tokens) }),
        shape("text", { x: MARGIN.left - 8, y: y(tokens) + 4, "text-anchor": "end" }, compact(tokens)),
      ]),
      ...ticks(this.turns, Math.max(this.width / 80, 2)).map((turn) =>
        shape("text", { x: x(turn), y: box.height - 6, "text-anchor": "middle" }, count(turn)),
      ),
      shape("polygon", { points: area }),
      ...others.map((other) => curve("other", other.line, "tokens")),
      curve("budget", branch.line, "budget"),
      ...(report.counted ? [curve("transcript", branch.line, "transcript")] : []),
      curve("state", branch.line, "tokens"),
      this.cursor,
      this.dot,
    );
    const transcript = report.counted ? `; the transcript has ${count(head.transcript)}` : "";
    this.svg.ariaLabel =
      `After turn ${count(head.turn)} the state has ${count(head.tokens)} of ${count(head.budget)} tokens${transcript}.`;
  }

  mark(version) {
    const x = this.x(version.turn);
    withAttributes(this.cursor, { x1: x, x2: x });
    withAttributes(this.dot, { cx: x, cy: this.y(version.tokens) });
  }
}
