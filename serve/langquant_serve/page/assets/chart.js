// The two pictures of a history: tokens by turn, and each item's lifetime. Both are drawn in per cent of their box.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = (part, whole) => `${((100 * part) / Math.max(whole, 1)).toFixed(2)}%`;
/** More points than a screen has pixels would only slow the slider, and more branches could not be told apart. */
const MOST_POINTS = 600;
const MOST_BRANCHES = 7;

/** Round numbers from 0 up to `most`, about `wanted` of them. */
function ticks(most, wanted) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / wanted, 1)));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * wanted >= most);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, at) => at * step);
}

/** The versions of the line to `tip` since it left `line`. */
function apartFrom(line, tip) {
  const versions = [tip];
  while (!line.has(versions.at(-1))) versions.push(versions.at(-1).parent);
  return versions.reverse();
}

function chart(here) {
  const { line, version, source } = here;
  const sizes = source.sizes(line);
  let total = 0;
  const transcript = line.versions.map((it) => (total += it.origin === "retry" ? 0 : (sizes.get(it.exchange) ?? 0)));
  const rivals = [...here.tips].filter(([name]) => name !== here.branch).sort((a, b) => b[1] - a[1]);
  const others = rivals.slice(0, MOST_BRANCHES).map(([name, tip]) => [name, apartFrom(line, source.tree().at(tip))]);
  const budget = line.versions.reduce((most, it) => Math.max(most, it.turn ? it.budget : 0), line.tip.budget);
  const most = 1.08 * Math.max(budget, ui.zoom ? 0 : total);
  const turns = Math.max(line.turns, 1);

  // Of the versions of one turn, the last is drawn.
  const points = (versions, tokens) => {
    const step = Math.ceil(versions.length / MOST_POINTS);
    const drawn = versions.filter(
      (it, at) => !versions[at + 1] || (it.turn !== versions[at + 1].turn && it.turn % step === 0),
    );
    return drawn
      .map((it) => `${((100 * it.turn) / turns).toFixed(2)},${(100 - (100 * tokens(it)) / most).toFixed(2)}`)
      .join(" ");
  };
  const curve = (kind, versions, tokens, branch) =>
    h(`polyline.${kind}`, {
      key: kind + branch,
      points: points(versions, tokens),
      style: branch && { "--colour": here.colourOf(branch) },
    });
  const state = (it) => it.tokens;
  // A finger picks by a tap, so that it can scroll the page from here.
  const pick = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const turn = Math.round(((event.clientX - box.left) / box.width) * turns);
    go(here.toVersion(line.atTurn(turn).number), { replace: true });
  };
  const drag = (event) => event.pointerType === "mouse" && event.buttons === 1 && pick(event);
  const said = total ? `, and the transcript has ${count(transcript[version.depth])}` : "";
  const summary = `At ${turnName(version.turn)} the memory has ${count(version.tokens)} of ${count(version.budget)} tokens${said}.`;

  return card(
    "Tokens by turn",
    h(
      "label.check",
      h("input", { type: "checkbox", checked: ui.zoom, onchange: () => ((ui.zoom = !ui.zoom), draw()) }),
      "Zoom to the budget",
    ),
    h(
      "div.plot",
      {
        id: "chart",
        role: "img",
        "aria-label": summary,
        onclick: pick,
        onpointermove: drag,
        style: { "--colour": here.colourOf(here.branch) },
      },
      ticks(most, 5).map((tokens) =>
        h("span.level", { style: { bottom: percent(tokens, most) } }, h("span", compact(tokens))),
      ),
      ticks(turns, 6).map((turn) => h("span.tick", { style: { left: percent(turn, turns) } }, count(turn))),
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        h("polygon", { points: `0,100 ${points(line.versions, state)} ${(100 * line.tip.turn) / turns},100` }),
        others.map(([name, versions]) => curve("other", versions, state, name)),
        curve("budget", line.versions, (it) => it.budget),
        total && curve("transcript", line.versions, (it) => transcript[it.depth]),
        curve("state", line.versions, state, here.branch),
      ),
      h("span.cursor", { style: { left: percent(version.turn, turns), "--level": percent(version.tokens, most) } }),
    ),
    h(
      "p.legend",
      h(
        "span.key",
        { style: { "--colour": here.colourOf(here.branch) } },
        h("bdi", here.branch),
        ` · ${count(version.tokens)}`,
      ),
      total && h("span.key.transcript", `Transcript · ${count(transcript[version.depth])}`),
      h("span.key.budget", `Budget · ${count(version.budget)}`),
      others.map(([name]) =>
        h(
          "a.key.other",
          { href: href({ ...NOW, branch: name }), style: { "--colour": here.colourOf(name) } },
          h("bdi", name),
        ),
      ),
      rivals.length > others.length &&
        h("span", `${count(rivals.length - others.length)} older branches are not drawn`),
    ),
  );
}

const KINDS = {
  lasting: ["Lasting items", (life) => !life.item.expires],
  all: ["All items", () => true],
  held: ["Held at the end", (life) => !life.leaving],
  shelf: ["On the shelf at this version", (life, version) => SHELVED.includes(life.placeAt(version))],
  recalled: ["Recalled in this turn", (life, version) => life.recalls.includes(version)],
  evicted: ["Evicted", (life) => life.leaving?.change.op === "evict"],
  replaced: ["Replaced", (life) => life.leaving?.change.op === "replace"],
  retired: ["Retired", (life) => life.leaving?.change.op === "retire"],
  brief: ["Short-lived", (life) => life.item.expires],
};
const BARS = {
  held: "Held",
  pinned: "Pinned",
  replaced: "Replaced",
  evicted: "Evicted",
  retired: "Retired or expired",
  shelf: "On the shelf",
  recall: "Recalled",
};
/** A longer list shows this many on each side of the items that the version added. */
const AROUND = 40;

function lifetimes(here) {
  const { line, version } = here;
  const all = [...line.lives.values()].filter((life) => KINDS[ui.fate][1](life, version));
  const middle = all.findLastIndex((life) => life.born.depth <= version.depth) + 1;
  const split = Math.min(Math.max(middle, AROUND), Math.max(all.length - AROUND, 0));
  const [before, earlier] = folded("earlier lives", all.slice(0, split).reverse(), AROUND, "Show earlier");
  const [after, later] = folded("later lives", all.slice(split), AROUND, "Show later");

  const bar = (kind, from, to) =>
    h(`span.bar.${kind}`, {
      style: { left: percent(from.turn, line.turns), width: percent((to?.turn ?? line.turns) - from.turn, line.turns) },
    });
  const row = (life) => {
    const { item, leaving } = life;
    const gone = life.steps.find((it) => it.change.place === "gone");
    return h(
      "li",
      { key: item.id },
      h(
        "a.row.life",
        { ...linkTo(here, item.id), class: life.placeAt(version) !== "state" && "absent" },
        h("span.field", fieldName(item.field)),
        h("span.text", { dir: "auto" }, oneLine(item.text, 200)),
        h(
          "span.track",
          leaving && gone !== leaving && bar("shelf", leaving.version, gone?.version),
          bar(
            leaving ? FATES[leaving.change.op] : life.itemAt(line.tip).pinned ? "pinned" : "held",
            life.born,
            leaving?.version,
          ),
          life.recalls.slice(-50).map((it) => bar("recall", it, it)),
        ),
      ),
    );
  };
  return card(
    "Lifetimes",
    select(
      "Which items",
      Object.entries(KINDS).map(([kind, [name]]) => [kind, name]),
      ui.fate,
      (kind) => ((ui.fate = kind), draw()),
    ),
    h(
      "p.legend",
      Object.entries(BARS).map(([kind, name]) => h(`span.key.block.${kind}`, name)),
    ),
    earlier && h("div.earlier", earlier),
    h(
      "ul",
      { id: "lives", style: { "--now": percent(version.turn, line.turns) } },
      [...before.reverse(), ...after].map(row),
    ),
    later,
    !all.length && h("p.empty", "No item is of this kind."),
  );
}
