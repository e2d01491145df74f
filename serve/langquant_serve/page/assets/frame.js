// What stands around a view: the list of sessions, the heading, and the screens without a session.

const typed =
  (name, then = draw) =>
  (event) => ((ui[name] = event.target.value), then());

function sessionList() {
  const row = ({ id, name, title, turn, used }) =>
    h(
      "li",
      { key: id },
      h(
        "a.row",
        {
          href: `#session=${id}`,
          "aria-current": id === place().session,
          title: name,
          onclick: () => ((ui.drawer = false), draw()),
        },
        h("span.text", { dir: "auto" }, title || name),
        h("span.note", `${turn ? counted(turn, "turn") : "No turns yet"} · ${ago(used)}`),
      ),
    );
  const more = () => ((ui.limit += 100), poll());
  return [
    h(
      "div.brand",
      h("span.logo", icon("logo")),
      "LangQuant",
      iconButton("close", "Close the sessions", toggleDrawer, { class: "narrow" }),
    ),
    (listing?.total > 8 || ui.find) &&
      h("input", {
        type: "search",
        placeholder: "Find a session",
        "aria-label": "Find a session",
        value: ui.find,
        oninput: typed("find", poll),
      }),
    h(
      "div.list",
      listing?.total > 0 && h("h2.group", "Sessions"),
      h("ul", listing?.sessions.map(row)),
      listing?.found > listing?.sessions.length &&
        button(`Show more (${count(listing.found - listing.sessions.length)})`, more, { class: "more", key: "more" }),
      listing?.total > 0 && !listing.found && h("p.empty", "No session has that in its name."),
    ),
    h(
      "div.status",
      h("span.key", { class: trouble && "down" }, trouble ? "Not connected" : "Following the chat"),
      themeButton(),
    ),
  ];
}

function toggleDrawer() {
  ui.drawer = !ui.drawer;
  draw();
  document.querySelector(ui.drawer ? "#sessions button" : "#top button").focus();
}

function themeButton() {
  const flip = () => {
    const style = document.documentElement.style;
    const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = stored("localStorage", "scheme", dark ? "light" : "dark");
  };
  return iconButton("theme", "Switch between light and dark", flip);
}

function heading(here) {
  const drawer =
    LIVE && iconButton("menu", "Sessions", toggleDrawer, { class: "narrow", "aria-expanded": String(ui.drawer) });
  const lost =
    trouble &&
    trouble.status !== 401 &&
    h("div.notice.bad", { role: "alert" }, h("p", worded(trouble.message), " The page keeps trying."));
  if (!here) return [h("div.title", drawer), lost];
  const { session } = here;
  const search = () => go({ view: ui.query ? "search" : null, item: null }, { replace: place().view === "search" });
  const undo = () => act(here, "undo", {}, `Undid version ${session.version}.`);
  const menuItem = (label, action, props) =>
    button(label, (event) => (shut(event.target.closest("details")), action()), props);
  const tab = ([view, name]) =>
    h(
      "a",
      {
        key: view,
        href: href({ view: view === "memory" ? null : view }),
        "aria-current": view === here.view && "page",
      },
      name,
    );
  return [
    h(
      "div.title",
      drawer,
      h("div.names", h("h1", { dir: "auto" }, session.title || session.name), figures(here)),
      h(
        "div.actions",
        !LIVE
          ? themeButton()
          : [
              here.isNow &&
                button([icon("add"), h("span.wide", "Add")], () => ifReady(() => askForLine(here)), {
                  key: "add",
                  "aria-label": "Add a line",
                }),
              here.isNow &&
                session.version > 0 &&
                button([icon("undo"), h("span.wide", "Undo")], undo, {
                  key: "undo",
                  "aria-label": "Undo the last change",
                }),
              h(
                "details.menu",
                h("summary.square", { "aria-label": "More" }, icon("more")),
                h(
                  "div",
                  menuItem("Rename…", () => askToRename(here), { key: 1 }),
                  menuItem("Erase a text…", () => askToErase(here, ""), { key: 2, class: "danger" }),
                  menuItem("Erase this session…", () => askToErase(here, null), { key: 3, class: "danger" }),
                ),
              ),
            ],
      ),
    ),
    h(
      "div.toolbar",
      h("nav.tabs", { "aria-label": "Views" }, Object.entries(TABS).map(tab)),
      here.tips.size > 1 &&
        h(
          "label.key.branch",
          { title: "Branch", style: { "--colour": here.colourOf(here.branch) } },
          select(
            "Branch",
            [...here.tips.keys()].map((it) => [it, it === "HEAD" ? `Version ${here.tips.get(it)}, on no branch` : it]),
            here.branch,
            (branch) => go({ ...NOW, branch: branch === here.current ? null : branch }),
          ),
        ),
      h(
        "label.search",
        icon("search"),
        h("input", {
          id: "search",
          type: "search",
          dir: "auto",
          placeholder: "Search everything",
          "aria-label": "Search the memory, the shelf and the history",
          "aria-keyshortcuts": "/",
          autocomplete: "off",
          value: here.view === "search" ? ui.query : "",
          oninput: typed("query", search),
          onfocus: () => void guarded(() => here.source.tree()), // The history is then on its way while the user types.
        }),
      ),
    ),
    lost,
  ];
}

function shut(menu) {
  menu.open = false;
  menu.firstChild.focus();
}

/** The last figures stay while the next are fetched. */
function figures(here) {
  try {
    const { version, items, shelved } = here.moment;
    here.source.figures = [
      h("span", version.turn ? `Turn ${count(version.turn)}` : "No turns yet"),
      h("span", `${count(items.length)} in memory`),
      h("span", `${count(shelved)} on the shelf`),
      h(
        "span",
        h("span.meter", { style: { "--level": percent(version.tokens, version.budget) } }),
        `${version.estimated ? "about " : ""}${count(version.tokens)} of ${count(version.budget)} tokens`,
      ),
      version.room > 0 && h("span", `${count(version.room)} kept for recall`),
    ];
  } catch {
    // The view says what is wrong.
  }
  return h("p.figures", here.source.figures ?? "\u00a0");
}

/** Fixed to the window's foot, so that nothing moves when the slider leaves the present. */
function away(here) {
  if (here.isNow || !here.tips.has(here.branch)) return null;
  const atTip = here.number === here.tips.get(here.branch);
  const where = atTip ? ["the branch ", h("b", h("bdi", here.branch))] : h("b", `version ${here.number}`);
  const done = atTip ? "The chat goes on from this branch." : "The chat goes on from this version, in a new branch.";
  return h(
    "div.away",
    h("p", "This is ", where, LIVE ? ", not where the chat is." : ", not where the chat was."),
    LIVE &&
      button("Go on from here", () => act(here, "checkout", { rev: atTip ? here.branch : String(here.number) }, done), {
        class: "primary",
      }),
    h("a", { href: href(NOW) }, "Back to the present"),
  );
}

function welcome() {
  if (trouble?.status === 401) {
    const onsubmit = (event) => {
      event.preventDefault();
      apiKey = stored("sessionStorage", "key", event.target.elements[0].value.trim());
      poll();
    };
    return h(
      "form.blank",
      { onsubmit },
      h("h1", "This server needs a key"),
      h("p", "Give the API key that your chat app uses. It is kept until this tab is closed."),
      h("input", {
        type: "password",
        required: true,
        after: (box) => box.focus(),
        pattern: "\\s*[!-~]+\\s*",
        "aria-label": "API key",
        autocomplete: "off",
      }),
      h("button.primary", "Open"),
      apiKey && h("div.notice.bad", { role: "alert" }, h("p", "That key is wrong.")),
    );
  }
  if (!listing) return null;
  if (listing.total)
    return h(
      "div.blank",
      h("h1", "There is no such session"),
      h("p", "It may have been erased or renamed. ", h("a", { href: "#" }, "Open the latest")),
    );
  const address = location.href.replace(/\/?(\?.*)?(#.*)?$/, "");
  return h(
    "div.blank",
    h("h1", "No sessions yet"),
    h("p", "Point a chat app at this server, and what the model remembers will appear here."),
    h("p", "As Ollama: ", h("code", address)),
    h("p", "As OpenAI: ", h("code", `${address}/v1`)),
  );
}
