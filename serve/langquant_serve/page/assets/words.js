// How the page says things: fields, speakers, origins, and why an item went.

const count = new Intl.NumberFormat("en").format;
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const turnName = (turn) => (turn ? `turn ${count(turn)}` : "the start");

const FIELDS = {
  goal: "Goal",
  role: "Role",
  style: "Style",
  constraints: "Rules",
  decisions: "Decisions",
  facts: "Facts",
  subgoals: "Tasks",
  open_threads: "Open questions",
  artifacts: "Drafts and code",
  uncertainties: "Doubts",
  vocabulary: "Terms",
};
const fieldName = (field) => (Object.hasOwn(FIELDS, field) ? FIELDS[field] : capital(field.replaceAll("_", " ")));

const ROLES = { user: "You", assistant: "Assistant", tool: "Tool" };
const PLACES = {
  state: "In memory",
  shelved: "On the shelf",
  earlier: "On the shelf, as an earlier version",
  outdated: "On the shelf, as outdated",
  gone: "No longer remembered",
  unborn: "Not said yet",
};
const ORIGINS = {
  create: "The session began",
  chat: "A turn in the terminal",
  serve: "A turn in a chat app",
  observe: "A turn from Python",
  "catch-up": "A turn from the app’s own history",
  import: "An imported turn",
  replay: "A replayed turn",
  retry: "The update, tried again",
  carry: "Your edits, carried to this branch",
  agent: "An agent’s edit",
  settings: "New settings",
  configure: "Set up by hand",
  edit: "Edited by hand",
  add: "Added by hand",
  drop: "Dropped by hand",
  pin: "Pinned by hand",
  unpin: "Unpinned by hand",
  restore: "Restored by hand",
  load: "Loaded from a file",
};
const originName = ({ origin }) => (Object.hasOwn(ORIGINS, origin) ? ORIGINS[origin] : capital(origin));

function authorOf({ speaker, updater, supported, spans }) {
  if (speaker === "hand") return updater === "agent" ? "Written by an agent" : "Written by hand";
  if (!supported) return `Written by the updater “${updater}”, though nobody said its like,`;
  const said = { user: "Said by you", assistant: "Said by the assistant", tool: "Returned by a tool" }[speaker];
  return spans.length ? said : `${said}, and put into other words,`;
}

/** Whether a replacement only carries the same words on, under a new id. */
const isCopy = ({ item, old }) => Boolean(item && old) && item.text === old.text;

/** What a change did to its old item, and why. */
function fateOf(change, version) {
  const { op, item, old, reason } = change;
  if (op === "pin" || op === "unpin") return op === "pin" ? "Pinned" : "Unpinned";
  if (op === "bar") return "Taken off the shelf, because it repeats a line that was dropped";
  if (op === "evict") return `Left the memory: ${reason}`;
  if (op === "expire") return "Expired: it was kept only for the next few messages";
  if (isCopy(change)) {
    if (version.origin === "restore") return "Restored";
    if (item.field !== old.field) return `Moved from ${fieldName(old.field)} to ${fieldName(item.field)}`;
    if (version.origin === "pin") return "Pinned, and so kept for good";
    return item.accepted ? "Accepted by you" : "Said again";
  }
  if (HEIR.exec(reason)?.[1] === "restored as") return "Restored";
  if (op === "replace" || HEIR.test(reason)) return "Replaced";
  if (reason === "by hand") return version.origin === "agent" ? "Dropped by an agent" : "Dropped by hand";
  if (reason === "withdrawn by the user") return "Retired: you took it back";
  if (reason) return `Retired: ${reason}`;
  const task = ["subgoals", "open_threads"].includes(old.field);
  return `Retired: the updater “${version.updater}” took it to be ${task ? "done" : "no longer true"}`;
}

const dateOf = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

function ago(time) {
  const minutes = (Date.now() - new Date(time)) / 60000;
  if (minutes < 60) return minutes < 1 ? "just now" : `${Math.floor(minutes)} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString("en-GB", { dateStyle: "medium" });
}

function clipped(text, most) {
  return text.length > most
    ? `${text
        .slice(0, most)
        .replace(/[\ud800-\udbff]$/, "")
        .trimEnd()}…`
    : text;
}

const oneLine = (text, most = 80) =>
  clipped(
    text
      .slice(0, 4 * most)
      .replace(/\s+/g, " ")
      .trim(),
    most,
  );
const shellWord = (word) => (/^[\w@./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
