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
    return card(title, h("span.count", count(groups.get(name).length)), more, h("ul", shown.reverse().map((it) => row(it))));
  };
  const own = [...groups.keys()].filter((name) => ![...HEADER_FIELDS, ...LEFT, ...RIGHT].includes(name));
  const columns = [[...LEFT, ...own], RIGHT].map((names) => names.filter((name) => groups.has(name))).filter((it) => it.length);
  const header = HEADER_FIELDS.flatMap((field) => groups.get(field) ?? []);
  return [
    version.failure && h("div.notice.bad.narrow", h("p", "The last update failed, so nothing of that turn was kept. ", versionLink(here, version), " has the cause.")),
    header.length > 0 && h("section.card.lead", header.map((it) => h("div", { key: it.field }, h("h2", fieldName(it.field)), h("ul", row(it))))),
    h("div.columns", columns.map((names) => h("div.column", names.map(group)))),
    !items.length && h("div.blank", h("h2", "Nothing is in memory yet"), h("p", "What is worth keeping of each message will be listed here.")),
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
  if (!lives.length) return h("div.blank", h("h2", "The shelf is empty"), h("p", "What no longer fits in memory waits here, and comes back when a message needs it."));
  return SHELVED.filter((it) => groups.has(it)).map((it) => card(about[it][0], h("p.quiet", about[it][1]), lifeRows(here, `shelf ${it}`, groups.get(it), 30)));
}

function slider(here) {
  const { line } = here;
  const version = here.source.tree().at(here.number);
  const label = `Version ${version.number} · ${version.turn ? `turn ${count(version.turn)} of ${count(line.turns)}` : "before the first turn"}`;
  // By the place as it is now, which is ahead of the drawing while the server is being asked.
  const depth = () => here.source.tree().at(new Here(here.source).number).depth;
  const move = (to) => line.versions[to] && go(here.toVersion(line.versions[to].number), { replace: true });
  return h("div.travel",
    iconButton("earlier", "Earlier version", () => move(depth() - 1), { "aria-disabled": !version.parent }),
    h("input", { id: "slider", type: "range", min: 0, max: line.tip.depth, value: version.depth, "aria-label": "Version", "aria-valuetext": label, oninput: (event) => move(Number(event.target.value)) }),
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
    h("div.pair.level",
      card("Changes", null, h("div.pane", { key: version.number, tabindex: 0, role: "group", "aria-label": "Changes" }, changesOf(here))),
      card("Scaffold", h("p.quiet", "As sent with the next message, before recall"), scaffoldOf("scaffold", "Scaffold", scaffold, (it) => !before.has(it), version.number)),
    ),
    lifetimes(here),
  ];
}

function searchView(here) {
  const words = wordsOf(ui.query);
  if (!words.length) return h("div.blank", h("h2", "Search"), h("p", "Type in the box above to search the memory, the shelf and the whole history."));
  const { line, version } = here;
  const lives = [...line.lives.values()].filter((life) => matches(life.item, words)).reverse();
  // A line that was only moved or restored is listed once, under its last id.
  const listed = lives.filter((life) => !life.steps.some((it) => isCopy(it.change) && it.version.depth <= version.depth));
  const groups = Map.groupBy(listed, (life) => (SHELVED.includes(life.placeAt(version)) ? "shelved" : life.placeAt(version)));
  const elsewhere = [...here.source.tree().versions.values()].filter((it) => !line.has(it)).flatMap((born) =>
    born.changes.filter(({ item }) => item && matches(item, words)).map(({ item }) => ({ item, born })));
  const [others, more] = folded("elsewhere", elsewhere.reverse(), 10);
  const otherRow = ({ item, born }) => {
    const to = here.toWhere(born);
    return itemRow(here, item, { to, note: to.branch ? ["On the branch ", h("bdi", to.branch)] : "In a version that was undone" });
  };
  const titles = { state: "In memory", shelved: "On the shelf", gone: "No longer remembered", unborn: "Said after this version" };
  return [
    Object.keys(titles).filter((it) => groups.has(it)).map((it) =>
      card(titles[it], h("span.count", count(groups.get(it).length)), lifeRows(here, `found ${it}`, groups.get(it), 6))),
    guarded(() => neverKept(here, words, lives, elsewhere.length)),
    others.length > 0 && card("Not on this branch", h("span.count", count(elsewhere.length)), h("ul", others.map(otherRow)), more),
    LIVE && h("p.foot", button(["Erase “", h("bdi", oneLine(ui.query, 40)), "” for good…"], () => askToErase(here, ui.query), { class: "link danger" })),
  ];
}

/** The turns that have the words, though no item with them came of that turn. */
function neverKept(here, words, lives, elsewhere) {
  const mentions = here.source.mentions(ui.query);
  const kept = new Set(lives.map((life) => life.item.speaker !== "hand" && life.item.turn));
  const taken = new Map(here.line.versions.map((it) => [it.exchange, it]));
  const anywhere = new Set([...here.source.tree().versions.values()].map((it) => it.exchange));
  const lost = (mentions ?? []).filter((it) => (taken.has(it) ? !kept.has(taken.get(it).turn) : !anywhere.has(it))).reverse();
  if (!lost.length) {
    const unknown = LIVE ? "The store has no transcript of this session" : "This file does not have the messages";
    const verdict = !mentions ? `${unknown}, so it cannot tell whether that was said and never kept.`
      : mentions.length ? "It was said only on another branch, or in a turn that was undone." : "Nor does any message.";
    return !lives.length && h("div.blank.verdict", h("h2", `No item${elsewhere || mentions?.length ? " of this branch" : ""} has these words`), h("p", verdict));
  }
  const [shown, more] = folded("never kept", lost, 10);
  const said = here.source.said(shown);
  const quotes = (exchange) => Object.entries(said[exchange] ?? {}).filter(([, text]) => matches({ text }, words)).map(([role, text]) =>
    quotation(exchange + role, role, text, spansOf(text, words)));
  const row = (exchange) => h("li.mention", { key: exchange },
    h("p.note", taken.has(exchange) ? ["In ", versionLink(here, taken.get(exchange)), taken.get(exchange).failure && ", whose update failed"] : "In a message that never became a turn"),
    quotes(exchange));
  const add = LIVE && here.isNow && button([icon("add"), "Add it"], () => askForLine(here, null, ui.query));
  return card(lives.length ? "Also said, and not kept from that turn" : "Said, but never kept", add, h("ul", shown.map(row)), more);
}

/** Where each of `words` first stands in `text`, in code points. */
function spansOf(text, words) {
  const letters = [...text.slice(0, 100000)].map(plain);
  const origins = letters.flatMap((it, at) => Array(it.length).fill(at));
  const folded = letters.join("");
  return words.map((word) => [folded.indexOf(word), word.length]).filter(([at]) => at >= 0).map(([at, length]) => [origins[at], origins[at + length - 1] + 1]);
}

function recallView(here) {
  const box = h("textarea", { id: "message", rows: 3, dir: "auto", placeholder: "Type a message…", "aria-label": "A message", value: ui.message, oninput: typed("message") });
  const answer = () => {
    const { items, scaffold, room } = here.source.recall(ui.message, here.moment.version.number);
    const always = new Set(here.moment.scaffold);
    const none = room ? "This message needs nothing from the shelf." : "Recall is turned off in this session.";
    return [
      card("It would recall", h("span.count", count(items.length)),
        h("ul", { id: "recalled" }, items.map(({ item, place }) => itemRow(here, item, { note: `${fieldName(item.field)} · ${PLACES[place]}` }))),
        !items.length && h("p.empty", `${none} What is in memory is always sent.`)),
      card("It would be sent with", null, scaffoldOf("scaffold", "Scaffold", scaffold, (it) => !always.has(it), ui.message)),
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

const VIEWS = { memory: memoryView, shelf: shelfView, history: historyView, branches: branchesView, search: searchView, ...(LIVE && { recall: recallView }) };
const TABS = { memory: "Memory", shelf: "Shelf", history: "History", branches: "Branches", ...(LIVE && { recall: "Try a message" }) };
