// Draws the page from the place and the source, and follows the server.

const POLL_MS = 1000;
/** The server logs each fault of the store, and would do little else. */
const POLL_FAULT_MS = 15000;
/** The list of sessions as last polled, what kept the last poll from being answered, and the open session's source. */
let listing,
  trouble,
  source = LIVE ? null : new FileSource();
let polls = 0,
  nextPoll;

/** A later poll overtakes an earlier one, and so the earlier one's caller waits for the later. */
function poll() {
  return (poll.last = pollOnce(++polls));
}

async function pollOnce(number) {
  clearTimeout(nextPoll);
  const open = place().session ?? "";
  try {
    const answer = await call("sessions", {
      open,
      find: ui.find,
      limit: ui.limit,
      tag: open === listing?.asked ? listing.tag : "",
    });
    const session = answer?.open && { ...answer.open, erasures: answer.erasures };
    const same = session && source?.session.id === session.id && source.session.erasures === session.erasures;
    if (same) await source.follow(session).catch(() => {});
    if (number !== polls) return poll.last;
    if (trouble) source?.forgetErrors();
    if (answer) {
      listing = { ...answer, asked: open };
      // Opening a line names its branch in the address, which must not keep the page from following the chat.
      const { branch, version } = place();
      if (same && !version && branch === source.session.branch && branch !== session.branch) {
        unwritten = href(NOW);
        writeAddress();
      }
      if (source && answer.erasures !== source.session.erasures)
        for (const id of ["view", "inspector"]) patch(byId(id));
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
  if (trouble?.status !== 401 && !document.hidden)
    nextPoll = setTimeout(poll, trouble?.status >= 500 ? POLL_FAULT_MS : POLL_MS);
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
  const content = () => [
    h("div.view", { key: view }, (Object.hasOwn(VIEWS, here.view) ? VIEWS[here.view] : memoryView)(here)),
    away(here),
  ];
  const ready = region("view", here ? content : welcome);
  if (region("inspector", () => here && inspector(here))) {
    if (item && (item !== shownItem || (inPanel && !focused.isConnected)) && !form)
      byId("inspector").focus({ preventScroll: true });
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
byId("dialog").onclose = () => {
  if (byId("dialog").open) return;
  form = null;
  drawForm();
  // The button that opened it may be gone with the line that was edited.
  if (document.activeElement === document.body)
    byId(place().item ? "inspector" : "view").focus({ preventScroll: true });
};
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
