// Draws the page from the place and the source, and follows the server.

const POLL_MS = 1000;
/** The server logs each fault of the store, and would do little else. */
const POLL_FAULT_MS = 15000;
/** The list of sessions as last polled, what kept the last poll from being answered, and the open session's source. */
let listing, trouble, source = LIVE ? null : new FileSource();
let polls = 0, nextPoll;

/** A later poll overtakes an earlier one, and so the earlier one's caller waits for the later. */
function poll() {
  return (poll.last = pollOnce(++polls));
}

async function pollOnce(number) {
  clearTimeout(nextPoll);
  const open = place().session ?? "";
  try {
    const answer = await call("sessions", { open, find: ui.find, limit: ui.limit, tag: open === listing?.asked ? listing.tag : "" });
    const session = answer?.open && { ...answer.open, erasures: answer.erasures };
    const same = session && source?.session.id === session.id && source.session.erasures === session.erasures;
    if (same) await source.follow(session).catch(() => {});
    if (number !== polls) return poll.last;
    if (trouble) source?.forgetErrors();
    if (answer) {
      listing = { ...answer, asked: open };
      if (source && answer.erasures !== source.session.erasures) for (const id of ["view", "inspector"]) patch(byId(id));
      source = same ? Object.assign(source, { session }) : session && new ServerSource(session);
      if (session && open === (place().session ?? "") && open !== session.id) {
        listing.asked = session.id;
        unwritten = href({ session: session.id });
        writeAddress();
      }
    }
    const changed = answer || trouble;
    trouble = null;
    if (changed) draw();
    else patch(byId("sessions"), sessionList());
  } catch (error) {
    if (number !== polls) return poll.last;
    trouble = error;
    if (error.status === 401) listing = source = null;
    draw();
  }
  if (trouble?.status !== 401 && !document.hidden) nextPoll = setTimeout(poll, trouble?.status >= 500 ? POLL_FAULT_MS : POLL_MS);
}

const typed = (name, then = draw) => (event) => ((ui[name] = event.target.value), then());

function sessionList() {
  const row = ({ id, name, title, turn, used }) =>
    h("li", { key: id }, h("a.row", { href: `#session=${id}`, "aria-current": id === place().session, title: name, onclick: () => ((ui.drawer = false), draw()) },
      h("span.text", { dir: "auto" }, title || name),
      h("span.note", `${turn ? counted(turn, "turn") : "No turns yet"} · ${ago(used)}`)));
  const more = () => ((ui.limit += 100), poll());
  return [
    h("div.brand", h("span.logo", icon("logo")), "LangQuant", iconButton("close", "Close the sessions", toggleDrawer, { class: "narrow" })),
    (listing?.total > 8 || ui.find) && h("input", { type: "search", placeholder: "Find a session", "aria-label": "Find a session", value: ui.find, oninput: typed("find", poll) }),
    h("div.list",
      listing?.total > 0 && h("h2.group", "Sessions"),
      h("ul", listing?.sessions.map(row)),
      listing?.found > listing?.sessions.length && button(`Show more (${count(listing.found - listing.sessions.length)})`, more, { class: "more", key: "more" }),
      listing?.total > 0 && !listing.found && h("p.empty", "No session has that in its name."),
    ),
    h("div.status", h("span.key", { class: trouble && "down" }, trouble ? "Not connected" : "Following the chat"), themeButton()),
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
  const drawer = LIVE && iconButton("menu", "Sessions", toggleDrawer, { class: "narrow", "aria-expanded": String(ui.drawer) });
  const lost = trouble && trouble.status !== 401 && h("div.notice.bad", { role: "alert" }, h("p", worded(trouble.message), " The page keeps trying."));
  if (!here) return [h("div.title", drawer), lost];
  const { session } = here;
  const search = () => go({ view: ui.query ? "search" : null, item: null }, { replace: place().view === "search" });
  const undo = () => act(here, "undo", {}, `Undid version ${session.version}.`);
  const menuItem = (label, action, props) => button(label, (event) => (shut(event.target.closest("details")), action()), props);
  const tab = ([view, name]) => h("a", { key: view, href: href({ view: view === "memory" ? null : view }), "aria-current": view === here.view && "page" }, name);
  return [
    h("div.title",
      drawer,
      h("div.names", h("h1", { dir: "auto" }, session.title || session.name), figures(here)),
      h("div.actions", !LIVE ? themeButton() : [
        here.isNow && button([icon("add"), h("span.wide", "Add")], () => ifReady(() => askForLine(here)), { key: "add", "aria-label": "Add a line" }),
        here.isNow && session.version > 0 && button([icon("undo"), h("span.wide", "Undo")], undo, { key: "undo", "aria-label": "Undo the last change" }),
        h("details.menu", h("summary.square", { "aria-label": "More" }, icon("more")), h("div",
          menuItem("Rename…", () => askToRename(here), { key: 1 }),
          menuItem("Erase a text…", () => askToErase(here, ""), { key: 2, class: "danger" }),
          menuItem("Erase this session…", () => askToErase(here, null), { key: 3, class: "danger" }),
        )),
      ]),
    ),
    h("div.toolbar",
      h("nav.tabs", { "aria-label": "Views" }, Object.entries(TABS).map(tab)),
      here.tips.size > 1 && h("label.key.branch", { title: "Branch", style: { "--colour": here.colourOf(here.branch) } },
        select("Branch", [...here.tips.keys()].map((it) => [it, it]), here.branch, (branch) => go({ ...NOW, branch: branch === here.current ? null : branch }))),
      h("label.search", icon("search"), h("input", {
        id: "search", type: "search", dir: "auto", placeholder: "Search everything", "aria-label": "Search the memory, the shelf and the history", "aria-keyshortcuts": "/",
        autocomplete: "off", value: here.view === "search" ? ui.query : "", oninput: typed("query", search),
        onfocus: () => void guarded(() => here.source.tree()), // The history is then on its way while the user types.
      })),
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
      h("span", h("span.meter", { style: { "--level": percent(version.tokens, version.budget) } }), `${version.estimated ? "about " : ""}${count(version.tokens)} of ${count(version.budget)} tokens`),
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
  return h("div.away", h("p", "This is ", where, LIVE ? ", not where the chat is." : ", not where the chat was."),
    LIVE && button("Go on from here", () => act(here, "checkout", { rev: atTip ? here.branch : String(here.number) }, done), { class: "primary" }),
    h("a", { href: href(NOW) }, "Back to the present"));
}

function welcome() {
  if (trouble?.status === 401) {
    const onsubmit = (event) => {
      event.preventDefault();
      apiKey = stored("sessionStorage", "key", event.target.elements[0].value.trim());
      poll();
    };
    return h("form.blank", { onsubmit }, h("h1", "This server needs a key"), h("p", "Give the API key that your chat app uses. It is kept until this tab is closed."),
      h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", "aria-label": "API key", autocomplete: "off" }), h("button.primary", "Open"),
      apiKey && h("div.notice.bad", { role: "alert" }, h("p", "That key is wrong.")));
  }
  if (!listing) return null;
  if (listing.total) return h("div.blank", h("h1", "There is no such session"), h("p", "It may have been erased or renamed. ", h("a", { href: "#" }, "Open the latest")));
  const address = location.href.replace(/\/?(\?.*)?(#.*)?$/, "");
  return h("div.blank", h("h1", "No sessions yet"), h("p", "Point a chat app at this server, and what the model remembers will appear here."),
    h("p", "As Ollama: ", h("code", address)), h("p", "As OpenAI: ", h("code", `${address}/v1`)));
}

/** A region that has to wait keeps what it has, and is drawn again when the answer comes. */
function region(id, content) {
  let drawn;
  try {
    drawn = content();
  } catch (error) {
    drawn = error === WAITING ? error : id === "view" && failure(error);
  }
  byId(id).ariaBusy = drawn === WAITING;
  if (drawn !== WAITING) patch(byId(id), drawn);
  return drawn !== WAITING;
}

/** How far each view was scrolled, so that it is found as it was left. */
const scrolls = new Map();
let shownView, shownItem;

function draw() {
  const { session = "", item } = place();
  if (LIVE) patch(byId("sessions"), sessionList());
  document.body.className = [LIVE && "live", ui.drawer && "drawer"].filter(Boolean).join(" ");
  byId("sheet").inert = ui.drawer;
  if (LIVE && listing && listing.asked !== session && !trouble) return void (byId("view").ariaBusy = true);

  const here = source && new Here(source);
  const view = here && `${session} ${here.view}`;
  const focused = document.activeElement;
  const inPanel = byId("inspector").contains(focused);
  const scrolled = scrollY;
  document.title = here ? `${here.session.title || here.session.name} · LangQuant` : "LangQuant";
  patch(byId("top"), heading(here));
  const content = () => [h("div.view", { key: view }, (Object.hasOwn(VIEWS, here.view) ? VIEWS[here.view] : memoryView)(here)), away(here)];
  const ready = region("view", here ? content : welcome);
  if (region("inspector", () => here && inspector(here))) {
    if (item && (item !== shownItem || (inPanel && !focused.isConnected)) && !form) byId("inspector").focus({ preventScroll: true });
    shownItem = item;
  }
  if (ready && view !== shownView) {
    scrolls.set(shownView, scrolled);
    scrollTo(0, here?.view === "search" ? 0 : (scrolls.get(view) ?? 0));
    shownView = view;
  }
}

function arrive() {
  if (LIVE && listing?.asked !== (place().session ?? "")) {
    ui.unfolded.clear();
    poll();
  }
  draw();
}

function press(event) {
  const { key, target } = event;
  if (form || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Escape") {
    const menu = document.querySelector("details[open]");
    if (menu) shut(menu);
    else if (ui.drawer) toggleDrawer();
    else if (place().item) closeItem();
  } else if (key === "/" && !target.matches("textarea, input:not([type=range], [type=checkbox])")) {
    event.preventDefault();
    byId("search")?.select();
  } else if (["ArrowDown", "ArrowUp"].includes(key) && target.matches("a.row, #search")) {
    event.preventDefault();
    const rows = [...(target.closest("#sessions, #inspector") ?? byId("view")).querySelectorAll("a.row")];
    rows[rows.indexOf(target) + (key === "ArrowDown" ? 1 : -1)]?.focus();
  }
}

history.scrollRestoration = "manual";
document.documentElement.style.colorScheme = stored("localStorage", "scheme") ?? "";
byId("skip").onclick = () => byId("view").focus();
byId("dialog").onclose = () => byId("dialog").open || ((form = null), drawForm());
addEventListener("keydown", press);
addEventListener("click", ({ target }) => {
  if (target.closest("a")) writeAddress();
  for (const menu of document.querySelectorAll("details[open]")) menu.open = menu.contains(target);
  if (ui.drawer && target === document.body) toggleDrawer();
});
addEventListener("popstate", () => ((unwritten = null), arrive()));
addEventListener("pagehide", writeAddress);
if (LIVE) {
  document.addEventListener("visibilitychange", () => document.hidden || poll());
  poll();
}
draw();
