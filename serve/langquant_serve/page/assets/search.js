// The answer to a search: the items that have its words, and the messages that had them and were not kept.

function searchView(here) {
  const words = wordsOf(ui.query);
  if (!words.length)
    return h(
      "div.blank",
      h("h2", "Search"),
      h("p", "Type in the box above to search the memory, the shelf and the whole history."),
    );
  const { line, version } = here;
  const lives = [...line.lives.values()].filter((life) => matches(life.item, words)).reverse();
  // A line that was only moved or restored is listed once, under its last id.
  const listed = lives.filter(
    (life) => !life.steps.some((it) => isCopy(it.change) && it.version.depth <= version.depth),
  );
  const groups = Map.groupBy(listed, (life) =>
    SHELVED.includes(life.placeAt(version)) ? "shelved" : life.placeAt(version),
  );
  const elsewhere = [...here.source.tree().versions.values()]
    .filter((it) => !line.has(it))
    .flatMap((born) =>
      born.changes.filter(({ item }) => item && matches(item, words)).map(({ item }) => ({ item, born })),
    );
  const [others, more] = folded("elsewhere", elsewhere.reverse(), 10);
  const otherRow = ({ item, born }) => {
    const to = here.toWhere(born);
    return itemRow(here, item, {
      to,
      note: to.branch ? ["On the branch ", h("bdi", to.branch)] : "In a version that was undone",
    });
  };
  const titles = {
    state: "In memory",
    shelved: "On the shelf",
    gone: "No longer remembered",
    unborn: "Said after this version",
  };
  return [
    Object.keys(titles)
      .filter((it) => groups.has(it))
      .map((it) =>
        card(
          titles[it],
          h("span.count", count(groups.get(it).length)),
          lifeRows(here, `found ${it}`, groups.get(it), 6),
        ),
      ),
    guarded(() => neverKept(here, words, lives, elsewhere.length)),
    others.length > 0 &&
      card("Not on this branch", h("span.count", count(elsewhere.length)), h("ul", others.map(otherRow)), more),
    LIVE &&
      h(
        "p.foot",
        button(["Erase “", h("bdi", oneLine(ui.query, 40)), "” for good…"], () => askToErase(here, ui.query), {
          class: "link danger",
        }),
      ),
  ];
}

/** The turns that have the words, though no item with them came of that turn. */
function neverKept(here, words, lives, elsewhere) {
  const mentions = here.source.mentions(ui.query);
  const kept = new Set(lives.map((life) => life.item.speaker !== "hand" && life.item.turn));
  const taken = new Map(here.line.versions.map((it) => [it.exchange, it]));
  const anywhere = new Set([...here.source.tree().versions.values()].map((it) => it.exchange));
  const lost = (mentions ?? [])
    .filter((it) => (taken.has(it) ? !kept.has(taken.get(it).turn) : !anywhere.has(it)))
    .reverse();
  if (!lost.length) {
    const unknown = LIVE ? "The store has no transcript of this session" : "This file does not have the messages";
    const verdict = !mentions
      ? `${unknown}, so it cannot tell whether that was said and never kept.`
      : mentions.length
        ? "It was said only on another branch, or in a turn that was undone."
        : "Nor does any message.";
    return (
      !lives.length &&
      h(
        "div.blank.verdict",
        h("h2", `No item${elsewhere || mentions?.length ? " of this branch" : ""} has these words`),
        h("p", verdict),
      )
    );
  }
  const [shown, more] = folded("never kept", lost, 10);
  const said = here.source.said(shown);
  const quotes = (exchange) =>
    Object.entries(said[exchange] ?? {})
      .filter(([, text]) => matches({ text }, words))
      .map(([role, text]) => quotation(exchange + role, role, text, spansOf(text, words)));
  const row = (exchange) =>
    h(
      "li.mention",
      { key: exchange },
      h(
        "p.note",
        taken.has(exchange)
          ? ["In ", versionLink(here, taken.get(exchange)), taken.get(exchange).failure && ", whose update failed"]
          : "In a message that never became a turn",
      ),
      quotes(exchange),
    );
  const add = LIVE && here.isNow && button([icon("add"), "Add it"], () => askForLine(here, null, ui.query));
  return card(
    lives.length ? "Also said, and not kept from that turn" : "Said, but never kept",
    add,
    h("ul", shown.map(row)),
    more,
  );
}

/** Where each of `words` first stands in `text`, in code points. */
function spansOf(text, words) {
  const letters = [...text.slice(0, 100000)].map(plain);
  const origins = letters.flatMap((it, at) => Array(it.length).fill(at));
  const folded = letters.join("");
  return words
    .map((word) => [folded.indexOf(word), word.length])
    .filter(([at]) => at >= 0)
    .map(([at, length]) => [origins[at], origins[at + length - 1] + 1]);
}
