// A scaffold, exactly as the model is sent it, and two of them side by side.

const LABEL = /^(?:- )?(?:[A-Z][\w ,]{0,40}: )?/;
const gistOf = (entry) => entry.replace(LABEL, "");

/** Each line has a direction of its own, apart from its label, or Arabic with a Latin word would be out of order. */
function entryOf(entry, marked) {
  const [first, ...later] = gistOf(entry).split("\n> ");
  const line = (label, text) => h("span.entry-line", h("span.label", label), h("span", { dir: "auto" }, text, "\n"));
  return h(
    "span.entry",
    { key: entry, class: marked && "marked" },
    line(LABEL.exec(entry)[0], first),
    later.map((it) => line("> ", it)),
  );
}

/** It scrolls to its first marked line when `about` changes, and at no other time. */
function scaffoldOf(id, label, entries, isMarked, about) {
  const after = (pre) => {
    if (pre.about === about) return;
    const top = pre.querySelector(".marked")?.offsetTop;
    if (top < pre.scrollTop || top > pre.scrollTop + pre.clientHeight - 40) pre.scrollTop = top - pre.clientHeight / 3;
    pre.about = about;
  };
  return h(
    "pre.scaffold",
    { id, tabindex: 0, role: "group", "aria-label": label, after },
    entries.map((it) => entryOf(it, isMarked(it))),
  );
}

function branchesView(here) {
  const { source, version } = here;
  const rivals = [...here.tips.keys()].filter((name) => name !== here.branch);
  const rival = rivals.includes(here.with) ? here.with : here.branch === here.current ? rivals.at(-1) : here.current;
  const list = card(
    counted(here.tips.size, "branch").replace(/chs$/, "ches"),
    null,
    h(
      "ul",
      { id: "branches" },
      [...here.tips].map(([name, tip]) => branchRow(here, name, source.tree().at(tip))),
    ),
    undone(here),
    !rival &&
      h(
        "p.empty",
        "Editing or regenerating a message in a chat app makes a branch, and so do a replay and going on from an old version.",
      ),
  );
  if (!rival) return list;

  const other = source.tree().line(here.tips.get(rival));
  const sides = [
    here.moment,
    source.moment((version === here.line.tip ? other.tip : other.atTurn(version.turn)).number, other),
  ];
  const side = (at, id, name, heading) => {
    const there = new Set(sides[1 - at].scaffold.map(gistOf));
    const { turn, tokens, updater } = sides[at].version;
    return h(
      "div.side",
      { key: id, style: { "--colour": here.colourOf(name) } },
      h(
        "div.head",
        h("span.key", heading),
        h("p.quiet", `${turnName(turn)} · ${updater} · ${counted(tokens, "token")}`),
      ),
      scaffoldOf(
        id,
        `The scaffold of ${name}`,
        sides[at].scaffold,
        (it) => !there.has(gistOf(it)),
        `${here.branch} ${rival}`,
      ),
    );
  };
  return [
    slider(here),
    card(
      "Side by side",
      h("p.quiet", "A marked line is on one side only."),
      h(
        "div.sides",
        side(0, "left", here.branch, h("h3", h("bdi", here.branch))),
        side(
          1,
          "right",
          rival,
          select(
            "The other branch",
            rivals.map((it) => [it, it]),
            rival,
            (name) => go({ with: name }),
          ),
        ),
      ),
    ),
    h(
      "div.pair",
      list,
      card(
        "At each head",
        null,
        guarded(() => scoresOf(here, [here.branch, rival])),
      ),
    ),
  ];
}

function branchRow(here, name, tip) {
  return h(
    "li",
    { key: name },
    h(
      "a.row",
      {
        href: href({ ...NOW, branch: name }),
        "aria-current": name === here.branch,
        style: { "--colour": here.colourOf(name) },
      },
      h("span.key.text", h("bdi", name), name === here.current && h("span.tag", "the chat is here")),
      h("span.meta", `${turnName(tip.turn)} · ${tip.updater}`),
    ),
  );
}

/** The ends of lines that no branch names, which is what an undo leaves behind. */
function undone(here) {
  const versions = [...here.source.tree().versions.values()];
  const named = new Set([...here.tips.values(), ...versions.map((it) => it.above)]);
  const [shown, more] = folded("undone", versions.filter((it) => !named.has(it.number)).reverse(), 5);
  const row = (it) =>
    h(
      "a.row",
      { href: href({ ...NOW, view: "history", version: it.number }) },
      h("span.text", `Version ${it.number} · ${originName(it)}`),
      h("span.meta", turnName(it.turn)),
    );
  return (
    shown.length > 0 && [
      h("h3.group", "Undone"),
      h(
        "ul.undone",
        shown.map((it) => h("li", row(it))),
      ),
      more,
    ]
  );
}

/** Up to this many turns, the live page scores the branches anew whenever one moves. */
const SCORED_UNASKED = 200;

/** The two that are side by side come first, so that a narrow screen shows them. */
function scoresOf(here, pair) {
  const heads = JSON.stringify([here.session.id, pair.map((name) => here.tips.get(name))]);
  if (LIVE && here.line.turns > SCORED_UNASKED && ui.scored !== heads) {
    const score = () => ((ui.scored = heads), draw());
    return [
      h("p.empty", "Scoring reads every turn of both branches, which takes a while in a chat this long."),
      button("Score them", score),
    ];
  }
  const { names, rows, caveats } = here.source.scores(pair);
  if (!pair.every((name) => names.includes(name)))
    return h("p.empty", "This file scores only the latest branches. ", h("code", "langquant compare"), " scores any.");
  const order = [...new Set([...pair, ...names])].map((name) => names.indexOf(name));
  const heading = (at) =>
    h("th", { scope: "col", style: { "--colour": here.colourOf(names[at]) } }, h("bdi.key", names[at]));
  const row = ([label, cells]) =>
    h(
      "tr",
      h("th", { scope: "row", class: label[0] === " " && "part" }, label.trim()),
      order.map((at) => h("td", cells[at])),
    );
  return [
    h(
      "div.scores",
      {
        tabindex: 0,
        role: "group",
        "aria-label": "Scores at each branch’s head",
        style: { "--columns": order.length },
      },
      h("table", { id: "scores" }, h("thead", h("tr", h("td"), order.map(heading))), h("tbody", rows.map(row))),
    ),
    caveats.length > 0 && h("p.note", caveats.join(" ")),
  ];
}
