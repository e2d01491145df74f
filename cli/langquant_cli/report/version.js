// One version: its figures, changes and scaffold, and that scaffold beside another branch's.

const SIGNS = { add: "+", replace: "~", set: "~", pin: "•", unpin: "•", recall: "‹" };

/** Shows `entries`, and marks those for which `isMarked` holds. Lines that are there already are left in place. */
function showScaffold(pre, entries, isMarked) {
  const wanted = new Set(entries);
  for (const line of [...pre.children]) if (!wanted.has(line.entry)) line.remove();
  let next = pre.firstElementChild;
  for (const entry of entries) {
    let line = next;
    if (line?.entry === entry) {
      next = line.nextElementSibling;
    } else {
      const [label, text, rest] = report.entries[entry].map((at) => texts[at]);
      line = pre.insertBefore(element("span", "", element("span", text && "quiet", label), `${text}${rest}\n`), next);
      line.entry = entry;
    }
    line.classList.toggle("marked", isMarked(entry));
  }
  while (pre.children.length > entries.length) pre.lastElementChild.remove();
}

function showFigures(branch, version) {
  const tokens = version.estimated ? "tokens (estimated)" : "tokens";
  const figures = [
    ["Turn", count(version.turn), `of ${count(lastTurn(branch))}`],
    ["Items", count(livesOf(branch).filter((life) => isLive(life, version)).length), `by ${version.updater}`],
    ["Shelf", count(livesOf(branch).filter((life) => placeAt(life, version) in SHELF).length), "items"],
    ["State", count(version.tokens), `of ${count(version.budget)} ${tokens}`],
    ["Transcript", ...(report.counted ? [count(version.transcript), "tokens"] : ["–", "not in the store"])],
  ];
  fill(
    byId("figures"),
    figures.map(([name, value, unit]) =>
      element("div", "", element("dt", "", name), element("dd", "", element("b", "", value), ` ${unit}`)),
    ),
  );
}

/** Enough to recognise an item by. The list of lifetimes has all of it. */
function opening(text) {
  const letters = [...text.replace(/\s+/g, " ")];
  return letters.length > 80 ? `${letters.slice(0, 79).join("")}…` : letters.join("");
}

function changeRow(change, place) {
  const text = change.oldText && change.oldText !== change.text ? [element("del", "", change.oldText), " → ", change.text] : [change.text];
  const what = change.op === "add" ? change.shortLived && "short-lived" : (FATES[change.op] ?? change.op.replace("recall", "recalled"));
  const speaker = change.op === "add" && ["assistant", "tool"].includes(change.speaker) && change.speaker;
  const note = [change.field.replaceAll("_", " "), speaker, what, change.reason, place].filter(Boolean).join(" · ");
  const body = element("span", "", element("bdi", "", ...text), " ", element("small", "quiet", note));
  return element("li", change.op, element("b", "", SIGNS[change.op] ?? "−"), body);
}

function showVersion(branch, version) {
  const time = new Date(version.time * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
  byId("origin").textContent = `Version ${version.number} · ${version.origin} · ${time}`;
  const said = (version.exchange ?? []).map((text, at) =>
    element("p", "", element("b", "", at ? "Assistant " : "User "), element("bdi", "", texts[text])),
  );
  fill(byId("exchange"), said);
  const notes = [...(version.failure ? [`Failed: ${version.failure}`] : []), ...version.notes.map((at) => texts[at])];
  const places = new Map(version.moves.map(([id, place]) => [id, SHELF[texts[place]]]));
  const whereTo = ({ op, id, oldId }) => {
    const place = op in FATES && places.get(oldId ?? id);
    return place && `${oldId ? "the old one is " : ""}now ${place}`;
  };
  const rows = [
    ...recalledBy(branch, version).map((life) =>
      changeRow({ op: "recall", field: life.field, text: opening(life.text) }, `was ${SHELF[placeAt(life, version.parent)]}`),
    ),
    ...changesOf(version).map((change) => changeRow(change, whereTo(change))),
    ...notes.map((note) => element("li", "note", element("b", "", "!"), element("span", "", note))),
  ];
  fill(byId("changes"), rows.length ? rows : [element("li", "quiet", "No item changed.")]);

  const pre = byId("scaffold");
  const before = new Set(entriesOf(version.parent));
  showScaffold(pre, entriesOf(version), (entry) => !before.has(entry));
  const news = pre.querySelector(".marked");
  if (news) pre.scrollTop = news.offsetTop - pre.clientHeight / 2;
}

function showSides(branch, version, rival) {
  const sides = { left: version, right: atTurn(rival, version.turn) };
  const entries = { left: entriesOf(sides.left), right: entriesOf(sides.right) };
  // By the item's text where it is known, so that the same item is the same in either layout.
  const gist = (entry) => report.entries[entry][texts[report.entries[entry][1]] ? 1 : 0];
  for (const [own, other] of [["left", "right"], ["right", "left"]]) {
    const there = new Set(entries[other].map(gist));
    showScaffold(byId(own), entries[own], (entry) => !there.has(gist(entry)));
    const { turn, tokens, updater } = sides[own];
    byId(`${own}-note`).textContent = `turn ${count(turn)} · ${updater} · ${count(tokens)} tokens`;
  }
  byId("left-name").textContent = branch.name;
}

function showMeasures() {
  const heading = (scope, text, className) => withAttributes(element("th", className, text), { scope });
  const rows = report.measures.map(([label, cells]) =>
    element("tr", "", heading("row", label, label[0] === " " && "part"), ...cells.map((cell) => element("td", "", cell))),
  );
  const top = element("tr", "", heading("col", "At each head"), ...branches.map(({ name }) => heading("col", name)));
  byId("measures").append(element("thead", "", top), element("tbody", "", ...rows));
  byId("caveats").textContent = report.caveats.join(" ");
}
