// The panel beside a view: the chosen item's story and what can be done to it, or else what the last turn changed.

function inspector(here) {
  if (here.item)
    return h(
      "div.panel.chosen",
      { key: `${here.branch} ${here.item}` },
      guarded(() => itemPanel(here)),
      iconButton("close", "Close", closeItem),
    );
  if (here.view !== "memory") return null;
  const { number, exchange, turn } = here.moment.version;
  return h(
    "div.panel",
    { key: number },
    h("h2", exchange ? `What turn ${count(turn)} changed` : "The last change"),
    changesOf(here),
  );
}

function closeItem() {
  const row = document.querySelector(`#view [data-item="${Number(place().item)}"]`);
  const stays = place().version || place().branch !== (source.session.branch ?? "HEAD");
  go({ item: null, ...(!stays && { branch: null }) });
  (row ?? byId("view")).focus({ preventScroll: true });
}

/** A line of the state is shown at once. Its story follows, when the history has come. */
function itemPanel(here) {
  const held = here.moment.items.find((it) => it.id === here.item);
  const life = () => here.line.lives.get(here.item);
  if (!held && !life()) return h("p.empty", `This branch never had an item ${here.item}.`);
  const [item, place] = held ? [held, "state"] : [life().itemAt(here.version), life().placeAt(here.version)];
  return [
    h("h2", fieldName(item.field), h("span.quiet", ` · item ${item.id}`)),
    h("p.subject", wordsIn(item.text)),
    h(
      "p.tags",
      h(`span.tag.${place}`, PLACES[place], !here.isNow && " at this version"),
      place === "state" && item.pinned && h("span.tag", "Pinned"),
      place === "state" && item.expires && h("span.tag", `Until turn ${count(item.expires)}`),
      item.waiting && h("span.tag", "Waits for you to insist"),
    ),
    guarded(() => (LIVE ? actions(here, item, place) : commands(here, life()))),
    guarded(() => story(here, life())),
  ];
}

function story(here, life) {
  const { item, born, source } = life;
  const step = (kind, version, ...words) => ({ kind, version, words });
  const named = (id) => itemLink(here, here.line.lives.get(id)?.item ?? { id });
  const came = ({ version, change }) =>
    step(
      "replace",
      version,
      isCopy(change)
        ? [
            fateOf(change, version),
            " in ",
            versionLink(here, version),
            ". It was ",
            itemLink(here, { id: change.old.id }),
          ]
        : ["It replaced ", named(change.old.id), version !== source && [" in ", versionLink(here, version)]],
    );
  const went = ({ version, change }) => {
    const [what, why] = fateOf(change, version).split(/: (.*)/s);
    const heir = change.old && heirOf(change);
    const onward =
      heir && (what === "Replaced" ? [" by ", named(heir)] : [". It goes on as ", itemLink(here, { id: heir })]);
    return step(change.op, version, what, " in ", versionLink(here, version), why && `: ${why}`, onward);
  };
  const recalls = life.recalls.slice(-12);
  const steps = [
    step(
      "add",
      source ?? born,
      authorOf(item),
      item.turn ? " in " : " at ",
      versionLink(
        here,
        source ??
          here.line.versions.find((it) => it.turn === item.turn && it.depth >= born.depth) ??
          here.line.atTurn(item.turn),
      ),
    ),
    ...life.forebears.map(came),
    ...life.steps.map(went),
    ...recalls.slice(0, 1).map((first) =>
      step(
        "recall",
        first,
        "Recalled ",
        life.recalls.length > recalls.length && `${counted(life.recalls.length, "time")}, most lately `,
        "in ",
        recalls.map((it, at) => [at > 0 && ", ", versionLink(here, it)]),
      ),
    ),
  ].sort((a, b) => a.version.depth - b.version.depth);
  return [
    h("h3.group", "Its story"),
    h(
      "ol.story",
      steps.map(({ kind, words }) => h(`li.${kind}`, words)),
    ),
    source && [h("h3.group", "Where it came from"), guarded(() => exchangeOf(here, source, item))],
  ];
}

/** The item's life on the line that is checked out, if it is the same item there. */
function lifeNow(here, life) {
  const line = here.source.tree().line(here.session.version);
  return line.has(life.born) && [line.lives.get(life.item.id), line.tip];
}

function actionsFor(item, place) {
  return place === "state"
    ? [item.pinned ? "unpin" : "pin", "drop"]
    : place === "gone"
      ? ["restore"]
      : ["restore", "drop"];
}

const DONE = {
  pin: "Pinned: no updater will change it.",
  unpin: "Unpinned.",
  drop: "Dropped: it will not be recalled.",
  restore: "Restored.",
};

/** A change is always made to what is checked out, whichever version is being looked at. */
function actions(here, item, place) {
  const erase = button("Erase…", () => askToErase(here, item.text), { class: "link danger" });
  if (!here.isNow) {
    const now = lifeNow(here, here.line.lives.get(item.id));
    if (!now)
      return [
        h("p.note", "The chat has gone another way, without this line. To change it, first go on from here."),
        h("div.actions", erase),
      ];
    [item, place] = [now[0].itemAt(now[1]), now[0].placeAt(now[1])];
  }
  const icons = { unpin: "pin", restore: "undo" };
  const change = (action) => () => act(here, "item", { action, id: item.id, was: item.text }, DONE[action]);
  return [
    !here.isNow && h("p.note", `At present: ${PLACES[place].toLowerCase()}. A change is made to the present.`),
    h(
      "div.actions",
      ["state", "shelved"].includes(place) &&
        button([icon("edit"), "Edit"], () => askForLine(here, item), { class: "primary" }),
      actionsFor(item, place).map((it, at) => button([icon(icons[it] ?? it), capital(it)], change(it), { key: at })),
      erase,
    ),
  ];
}

/** ID@VERSION makes the command refuse wherever the id is another item's, however old this file is by then. */
function commands(here, life) {
  const now = lifeNow(here, life);
  const [there, tip] = now || [life, here.line.tip];
  const flags = Object.entries({ store: report.store, session: report.name })
    .filter(([, it]) => it)
    .map(([name, it]) => `--${name}=${shellWord(it)}`)
    .join(" ");
  const checkout = now ? "" : `langquant checkout ${shellWord(here.branch)} ${flags} && `;
  const row = (action) => {
    const command = `${checkout}langquant ${action} ${life.item.id}@${life.born.number} ${flags}`;
    const copy = async (event) => {
      getSelection().selectAllChildren(event.currentTarget.previousSibling);
      const copied = await navigator.clipboard?.writeText(command).then(
        () => true,
        () => false,
      );
      tell(copied ? "Copied." : "The command is selected. Copy it with the keyboard.");
    };
    return h(
      "div.command",
      h(
        "code",
        command.split(/(?<= )/).map((word) => h("span", word)),
      ),
      button("Copy", copy, { "aria-label": `Copy the command to ${action} it` }),
    );
  };
  return [
    h("h3.group", "To change it"),
    !now &&
      h(
        "p.note",
        "It is not on the branch that was checked out, so these first move the chat to ",
        h("bdi", here.branch),
        ".",
      ),
    actionsFor(there.itemAt(tip), there.placeAt(tip)).map(row),
  ];
}
