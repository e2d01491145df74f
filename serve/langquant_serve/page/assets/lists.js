// The pieces that views are made of: cards, lines of memory, quotations, and a version's changes.

function card(title, aside, ...body) {
  return h("section.card", { key: title.replace(/\d+/g, "") }, h("div.head", h("h2", title), aside), body);
}

/** A part that shows its own waiting or failure, and leaves the rest of the view alone. */
function guarded(part) {
  try {
    return part();
  } catch (error) {
    return error === WAITING ? h("p.empty.waiting", "Loading…") : failure(error);
  }
}

function failure(error) {
  if (error instanceof TypeError || error instanceof ReferenceError) reportError(error);
  const retry = () => (source.forgetErrors(), draw());
  return h(
    "div.notice.bad",
    { role: "alert" },
    h("p", worded(error.message)),
    LIVE && source && error.status !== 400 && button("Try again", retry),
    h("a", { href: href({ ...NOW, view: null }) }, "Go to the present"),
  );
}

/** The library's messages put commands between backticks. */
const worded = (message) => message.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

const linkTo = (here, id) => ({ href: href(here.toItem(id)), "aria-current": id === here.item, "data-item": id });
const itemLink = (here, { id, text }) =>
  h("a", { href: href(here.toItem(id)) }, text ? ["“", h("bdi", oneLine(text)), "”"] : `item ${id}`);
const versionLink = (here, version) =>
  h("a", { href: href({ ...here.toVersion(version.number), view: "history" }) }, turnName(version.turn));

/** An item's words, with their line breaks and indentation. */
function wordsIn(text, most = Infinity) {
  const code = /^(```|~~~| {2,}\S|\t|\|.*\|$)/m.test(text);
  const lines = clipped(text, most).split("\n");
  const shown = lines.length > most / 50 ? [...lines.slice(0, most / 50 - 1), "…"] : lines;
  return h("span.text", { class: code && "code", dir: code ? "ltr" : "auto" }, shown.join("\n"));
}

function itemRow(here, item, { note, fresh, to } = {}) {
  const tags = [
    item.waiting && "unconfirmed",
    !item.supported && "unverified",
    item.speaker === "hand" && (item.updater === "agent" ? "by an agent" : "by hand"),
  ];
  return h(
    "li",
    { key: `${item.id} ${to?.branch} ${to?.version}` },
    h(
      "a.row",
      {
        ...(to ? { href: href({ ...to, item: item.id }) } : linkTo(here, item.id)),
        class: fresh && "fresh",
        title: fresh && "New in this version",
      },
      h("span.body", wordsIn(item.text, 400), note && h("span.note", note)),
      h(
        "span.meta",
        tags.filter(Boolean).map((it) => h("span.tag", it)),
        item.pinned && h("span.pin", { role: "img", "aria-label": "pinned", title: "Pinned" }, icon("pin")),
        item.turn > 0 && turnName(item.turn),
      ),
    ),
  );
}

/** A list of past and present items, each with the last that has happened to it. */
function lifeRows(here, name, lives, step) {
  const { version } = here;
  const [shown, more] = folded(name, lives, step);
  const row = (life) => {
    const move = life.moveBy(version);
    const why = move && `${fateOf(move.change, move.version)} (${turnName(move.version.turn)})`;
    return itemRow(here, life.itemAt(version), { note: [fieldName(life.item.field), why].filter(Boolean).join(" · ") });
  };
  return [h("ul", shown.map(row)), more];
}

/** A message. `spans` are marked, in code points. A long one is cut to what is around the first, until it is unfolded. */
function quotation(name, role, text, spans = []) {
  const letters = /[\ud800-\udbff]/.test(text) ? [...text] : text;
  const piece = (from, to) => [].concat(letters.slice(from, to)).join("");
  const whole = ui.unfolded.has(name) || letters.length < 500;
  const start = whole ? 0 : Math.max((spans[0]?.[0] ?? 0) - 120, 0);
  const end = whole ? letters.length : Math.min(start + 400, letters.length);
  const parts = [];
  let at = start;
  for (const [from, to] of spans.toSorted((a, b) => a[0] - b[0])) {
    if (to <= at || from >= end) continue;
    parts.push(piece(at, Math.max(from, at)), h("mark", piece(Math.max(from, at), (at = Math.min(to, end)))));
  }
  return h(
    "blockquote",
    { key: name, class: role },
    h("span.role", ROLES[role]),
    h("p.text", { dir: "auto" }, start > 0 && "…", parts, piece(at, end), end < letters.length && "…"),
    !whole && button("Show all", () => (ui.unfolded.set(name, true), draw()), { class: "link" }),
  );
}

/** What was said in a version's turn, with the words of `item` marked. */
function exchangeOf(here, { exchange }, item) {
  if (!here.source.hasTranscript) return h("p.note", "The messages are not in this file.");
  const said = here.source.said([exchange])[exchange];
  if (!said) return h("p.note", "The store’s transcript does not have this turn.");
  const roles = Object.keys(ROLES).filter((role) => said[role]);
  return roles.map((role) => quotation(exchange + role, role, said[role], role === item?.speaker ? item.spans : []));
}

const SIGNS = { add: "+", replace: "→", set: "→", pin: "•", unpin: "•", recall: "↩" };

function changeRow(here, change, version) {
  const { op, item, old, reason, place } = change;
  const sign = h("span.sign", { "aria-hidden": true }, SIGNS[op] ?? "−");
  if (op === "set")
    return h("li", h("div.row.change.set", sign, h("span.body", h("span.text", reason), h("span.note", "Setting"))));
  const { id, field, text } = item ?? old;
  const what = {
    add: [item?.speaker === "assistant" && "the assistant’s", item?.expires && "short-lived"],
    recall: ["Recalled from the shelf"],
  }[op];
  const note = [
    fieldName(field),
    ...(what ?? [fateOf(change, version), !item && SHELVED.includes(place) && "now on the shelf"]),
  ];
  const heir = !item && version.changes.find((it) => it.item?.id === heirOf(change))?.item;
  return h(
    "li",
    h(
      `a.row.change.${op}`,
      linkTo(here, id),
      sign,
      h(
        "span.body",
        item && old && !isCopy(change) && h("del.text", { dir: "auto" }, oneLine(old.text, 160)),
        wordsIn(text, 200),
        h("span.note", note.filter(Boolean).join(" · "), heir && [" by ", h("bdi", `“${oneLine(heir.text, 50)}”`)]),
      ),
    ),
  );
}

/** What a version did. What it added comes before what made room for it. */
function changesOf(here) {
  const { version } = here.moment;
  const minor = (it) => ["evict", "expire"].includes(it.op);
  const all = [
    ...version.changes.filter((it) => !minor(it)),
    ...version.recalled.map((old) => ({ op: "recall", old })),
    ...version.changes.filter(minor),
  ];
  const [shown, more] = folded(`changes ${version.number}`, all, 8);
  const retry =
    LIVE && here.isNow && button("Try the update again", () => act(here, "retry", {}, "The update worked."));
  return [
    h(
      "p.note",
      { id: "origin" },
      originName(version),
      h("br"),
      `Version ${version.number} · ${dateOf(version.time * 1000)}`,
    ),
    version.failure &&
      h(
        "div.notice.bad",
        h("p", h("b", "The update failed, "), "so nothing of this turn was kept. ", worded(version.failure)),
        retry,
      ),
    version.standIn && h("div.notice", h("p", h("b", "The rules stood in for the updater. "), worded(version.standIn))),
    version.refused.map(({ reason, id }) =>
      h("div.notice", h("p", h("b", "A change was refused: "), reason, id && [" (", itemLink(here, { id }), ")"])),
    ),
    h(
      "ul",
      { id: "changes" },
      shown.map((it) => changeRow(here, it, version)),
    ),
    more,
    !all.length && !version.failure && h("p.empty", "No item changed."),
    version.exchange && [h("h3.group", "What was said"), guarded(() => exchangeOf(here, version))],
  ];
}
