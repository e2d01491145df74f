// The main part of the page. Each view is a function of the place.

const HEADER_FIELDS = ["goal", "role", "style"];
const GROUP_NAMES = { ".assistant": "What the assistant said", ".brief": "Only for the next messages" };
/** The work is on the left, and what was said on the right. A field of the user's own goes left. */
const LEFT = ["constraints", "decisions", "subgoals", "open_threads", "artifacts", "vocabulary"];
const RIGHT = ["facts", ".assistant", "uncertainties", ".brief"];

function groupOf({ field, speaker, expires, accepted }) {
  if (expires) return ".brief";
  return field === "facts" && speaker === "assistant" && !accepted ? ".assistant" : field;
}

function memoryView(here) {
  const { items, version } = here.moment;
  const fresh = new Set(version.changes.map((it) => it.item?.id));
  const groups = Map.groupBy(items, groupOf);
  const row = (item, note) => itemRow(here, item, { note, fresh: fresh.has(item.id) });
  const group = (name) => {
    const [shown, more] = folded(`group ${name}`, groups.get(name).toReversed(), 12, "Show earlier");
    const title = name.startsWith(".") ? GROUP_NAMES[name] : fieldName(name);
    return card(
      title,
      h("span.count", count(groups.get(name).length)),
      more,
      h(
        "ul",
        shown.reverse().map((it) => row(it)),
      ),
    );
  };
  const own = [...groups.keys()].filter((name) => ![...HEADER_FIELDS, ...LEFT, ...RIGHT].includes(name));
  const columns = [[...LEFT, ...own], RIGHT]
    .map((names) => names.filter((name) => groups.has(name)))
    .filter((it) => it.length);
  const header = HEADER_FIELDS.flatMap((field) => groups.get(field) ?? []);
  return [
    version.failure &&
      h(
        "div.notice.bad.narrow",
        h("p", "The update failed, so nothing of ", versionLink(here, version), " was kept."),
      ),
    header.length > 0 &&
      h(
        "section.card.lead",
        header.map((it) => h("div", { key: it.field }, h("h2", fieldName(it.field)), h("ul", row(it)))),
      ),
    h(
      "div.columns",
      columns.map((names) => h("div.column", names.map(group))),
    ),
    !items.length &&
      h(
        "div.blank",
        h("h2", "Nothing is in memory yet"),
        h("p", "What is worth keeping of each message will be listed here."),
      ),
  ];
}

function shelfView(here) {
  const { line, version } = here;
  const lives = [...line.lives.values()].filter((life) => SHELVED.includes(life.placeAt(version))).reverse();
  const groups = Map.groupBy(lives, (life) => life.placeAt(version));
  const about = {
    shelved: ["Set aside", "Comes back when a message needs it."],
    earlier: ["Earlier versions", "Comes back, marked as such, when a message needs it."],
    outdated: ["Outdated", "Comes back only for a question about the past."],
  };
  if (!lives.length)
    return h(
      "div.blank",
      h("h2", "The shelf is empty"),
      h("p", "What no longer fits in memory waits here, and comes back when a message needs it."),
    );
  return SHELVED.filter((it) => groups.has(it)).map((it) =>
    card(about[it][0], h("p.quiet", about[it][1]), lifeRows(here, `shelf ${it}`, groups.get(it), 30)),
  );
}

function slider(here) {
  const { line } = here;
  const version = here.source.tree().at(here.number);
  const label = `Version ${version.number} · ${version.turn ? `turn ${count(version.turn)} of ${count(line.turns)}` : "before the first turn"}`;
  // By the place as it is now, which is ahead of the drawing while the server is being asked.
  const depth = () => here.source.tree().at(new Here(here.source).number).depth;
  const move = (to) => line.versions[to] && go(here.toVersion(line.versions[to].number), { replace: true });
  return h(
    "div.travel",
    iconButton("earlier", "Earlier version", () => move(depth() - 1), { "aria-disabled": !version.parent }),
    h("input", {
      id: "slider",
      type: "range",
      min: 0,
      max: line.tip.depth,
      value: version.depth,
      "aria-label": "Version",
      "aria-valuetext": label,
      oninput: (event) => move(Number(event.target.value)),
    }),
    iconButton("later", "Later version", () => move(depth() + 1), { "aria-disabled": version === line.tip }),
    h("span", { id: "place" }, label),
  );
}

function historyView(here) {
  const { version, scaffold } = here.moment;
  const before = new Set(version.above === null ? scaffold : here.momentAt(version.above).scaffold);
  return [
    slider(here),
    chart(here),
    h(
      "div.pair.level",
      card(
        "Changes",
        null,
        h("div.pane", { key: version.number, tabindex: 0, role: "group", "aria-label": "Changes" }, changesOf(here)),
      ),
      card(
        "Scaffold",
        h("p.quiet", "As sent with the next message, before recall"),
        scaffoldOf("scaffold", "Scaffold", scaffold, (it) => !before.has(it), version.number),
      ),
    ),
    lifetimes(here),
  ];
}

function recallView(here) {
  const box = h("textarea", {
    id: "message",
    rows: 3,
    dir: "auto",
    placeholder: "Type a message…",
    "aria-label": "A message",
    value: ui.message,
    oninput: typed("message"),
  });
  const answer = () => {
    const { items, scaffold } = here.source.recall(ui.message, here.moment.version.number);
    const always = new Set(here.moment.scaffold);
    const { room } = here.moment.version;
    const none = room ? "This message needs nothing from the shelf." : "Recall is turned off in this session.";
    return [
      card(
        "It would recall",
        h("span.count", count(items.length)),
        h(
          "ul",
          { id: "recalled" },
          items.map(({ item, place }) => itemRow(here, item, { note: `${fieldName(item.field)} · ${PLACES[place]}` })),
        ),
        !items.length && h("p.empty", `${none} What is in memory is always sent.`),
      ),
      card(
        "It would be sent with",
        null,
        scaffoldOf("scaffold", "Scaffold", scaffold, (it) => !always.has(it), ui.message),
      ),
    ];
  };
  // The last answer stays while the next is fetched.
  const fresh = ui.message.trim() && guarded(() => ifReady(answer));
  here.source.lastRecall = fresh ?? here.source.lastRecall;
  return [
    card("Try a message", h("p.quiet", "Nothing is sent to the chat model, or stored."), box),
    h("div.column", { "aria-busy": fresh === undefined }, here.source.lastRecall),
  ];
}

const VIEWS = {
  memory: memoryView,
  shelf: shelfView,
  history: historyView,
  branches: branchesView,
  search: searchView,
  ...(LIVE && { recall: recallView }),
};
const TABS = {
  memory: "Memory",
  shelf: "Shelf",
  history: "History",
  branches: "Branches",
  ...(LIVE && { recall: "Try a message" }),
};
