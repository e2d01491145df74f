// Changes, and the forms that ask for them. A form stays open, with what was typed, until its change is made.

let toast, form, acting;

function tell(text, { bad, lasting, action } = {}) {
  clearTimeout(toast);
  const close = () => patch(byId("toast"));
  patch(
    byId("toast"),
    h("div.toast", { class: bad && "bad" }, h("p", worded(text)), action, iconButton("close", "Dismiss", close)),
  );
  if (!bad && !lasting) toast = setTimeout(() => byId("toast").matches(":hover, :focus-within") || close(), 10000);
}

/** Whether it worked or was refused, the page then shows the session as it is. */
async function send({ session, seen }, name, body) {
  try {
    return await call(name, { session: session.id, seen, ...body });
  } finally {
    await poll();
  }
}

/** A change that needs no form. The page takes no other while it is under way, and is dimmed to say so. */
async function act(here, name, body, done) {
  if (acting) return;
  acting = setTimeout(() => tell("Working…", { lasting: true }), 400);
  byId("sheet").ariaBusy = true;
  try {
    announce(here, name, await send(here, name, body), done);
  } catch (error) {
    tell(error.message, { bad: true });
  } finally {
    acting = clearTimeout(acting);
    byId("sheet").ariaBusy = false;
  }
}

function announce(here, name, { seen, changed, item, shelved }, done) {
  if (place().session === here.session.id) {
    if (["undo", "checkout"].includes(name)) go(NOW);
    else if (changed && (item || !here.isNow)) go({ branch: seen.branch, version: null, item: item ?? here.item });
  }
  if (["add", "item"].includes(name) && !changed) return tell("The memory has that already.");
  const room = shelved ? ` To make room, ${counted(shelved, "line")} went to the shelf.` : "";
  const undo = changed && button("Undo", () => act({ ...here, seen }, "undo", {}, "Undone."));
  const see =
    name === "undo" && h("a", { href: href({ ...NOW, view: "history", version: here.seen.version }) }, "See it");
  tell(done + room, { action: undo || see });
}

/** `body` draws the fields from the form's values, and `submit` makes the change. It may return true to stay open. */
function ask(title, values, body, submit) {
  form = { title, values, body, submit };
  drawForm();
  byId("dialog").showModal();
}

function drawForm() {
  const own = form;
  if (!own) return patch(byId("dialog"));
  const field = (name, tag, props) =>
    h(tag, {
      ...props,
      name,
      dir: "auto",
      autocomplete: "off",
      value: own.values[name],
      oninput: (event) => ((own.values[name] = event.target.value), drawForm()),
    });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (own.busy) return;
    Object.assign(own, { busy: true, error: null });
    drawForm();
    try {
      if (!(await own.submit(own.values)) && form === own) byId("dialog").close();
    } catch (error) {
      own.error = error;
      if (form !== own) tell(error.message, { bad: true });
    }
    own.busy = false;
    drawForm();
  };
  const onkeydown = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) ? event.currentTarget.requestSubmit() : undefined;
  const [fields, label, danger] = own.body(own.values, field);
  patch(
    byId("dialog"),
    h(
      "form",
      { key: own.title, onsubmit, onkeydown },
      h("h2", { id: "dialog-title" }, own.title),
      fields,
      own.error && h("div.notice.bad", { role: "alert" }, h("p", worded(own.error.message))),
      h(
        "div.actions",
        button("Cancel", () => byId("dialog").close()),
        h(
          "button",
          { type: "submit", class: danger ? "primary danger" : "primary", "aria-disabled": own.busy },
          own.busy ? "Working…" : label,
        ),
      ),
    ),
  );
}

/** A form may stay open while the chat goes on. It follows the page, unless the chat has gone to another branch. */
function sendFrom(opened, name, body) {
  const now = source?.session.id === opened.session.id ? new Here(source) : opened;
  const seen = now.seen.branch === opened.seen.branch ? now.seen : opened.seen;
  opened.seen = now.seen;
  return send({ ...opened, seen }, name, body);
}

/** To edit `item`, or with none to add a line. If the item goes meanwhile, the text can still be added. */
function askForLine(here, item, text = "") {
  const opened = { ...here };
  const fields = here.moment.fields.map((it) => [it, fieldName(it)]);
  ask(
    item ? "Edit this line" : "Add a line",
    { item, text: item?.text ?? text, field: item?.field ?? "facts" },
    (values, field) => [
      [
        !values.item &&
          h(
            "label.labelled",
            "Under",
            select("Under", fields, values.field, (it) => ((values.field = it), drawForm())),
          ),
        field("text", "textarea", {
          rows: Math.min(values.text.split("\n").length + 3, 16),
          "aria-label": "The line",
          required: true,
          autofocus: true,
        }),
        h(
          "p.note",
          values.field === "vocabulary"
            ? "Write it as “term: meaning”."
            : "The model reads it as written, from the next message on.",
        ),
      ],
      values.item ? "Save" : item ? "Add as a new line" : "Add",
    ],
    async (values) => {
      const [name, body] = values.item
        ? ["item", { action: "edit", id: item.id, was: item.text }]
        : ["add", { field: values.field }];
      try {
        announce(
          here,
          name,
          await sendFrom(opened, name, { ...body, text: values.text }),
          values.item ? "Saved." : "Added.",
        );
      } catch (error) {
        if (error.status === 410) values.item = null;
        throw error;
      }
    },
  );
}

function askToRename(here) {
  const opened = { ...here };
  ask(
    "Rename this session",
    { name: here.session.title || here.session.name },
    (_, field) => [
      [
        field("name", "input", { "aria-label": "Name", required: true }),
        h("p.note", "Commands, and clients that name the session, must then use the new name."),
      ],
      "Rename",
    ],
    ({ name }) => sendFrom(opened, "rename", { name: name.trim() }).then(() => false),
  );
}

/** With a null text, the session. What would go is shown first, and only that can be confirmed. */
function askToErase(here, text) {
  const opened = { ...here };
  const isShown = (values) => values.found && values.shown === values.text;
  const holds = (found) => found.versions + found.messages + found.calls + found.names + found.files.length > 0;
  const listed = (title, texts) =>
    texts.length > 0 && [
      h("h3.group", title),
      h(
        "ul.plain",
        texts.slice(0, 8).map((it) => h("li", h("bdi", oneLine(it, 120)))),
        texts.length > 8 && h("li", `and ${count(texts.length - 8)} more`),
      ),
    ];
  const outcome = (found) =>
    !holds(found)
      ? h("div.notice", { role: "status" }, h("p", "The store does not hold that text."))
      : [
          h(
            "div.notice.bad",
            { role: "status" },
            h(
              "p",
              h("b", "This cannot be undone. "),
              `It takes ${text === null ? "" : "the text out of "}${counted(found.versions, "version")} and ${counted(found.messages, "message")}. `,
              "Backups, reports and your chat app’s own copy are not reached.",
            ),
          ),
          listed("In these sessions", found.sessions),
          listed("These lines will read", found.items),
          listed("These have some of its words, and stay", found.similar),
          listed("These settings hold it, and must be given again", found.settings),
          listed("These leftovers in the store’s folder go unread", found.files),
          found.names > 0 && h("p.note", "A session or branch whose name holds it is renamed."),
        ];
  ask(
    text === null ? "Erase this session" : "Erase a text",
    { text },
    (values, field) => {
      const ready = isShown(values) && holds(values.found);
      const intro =
        text === null
          ? h(
              "p",
              "Every version, branch and message of ",
              h("b", h("bdi", here.session.title || here.session.name)),
              " is removed from the store’s files.",
            )
          : [
              h("p", "It is removed from every session, version and message. Cut it down to the secret itself."),
              field("text", "textarea", { rows: 2, "aria-label": "The text to erase", required: true }),
            ];
      return [
        [intro, isShown(values) && outcome(values.found)],
        ready ? "Erase for good" : "Show what would go",
        ready,
      ];
    },
    async (values) => {
      const sought = values.text;
      if (!(isShown(values) && holds(values.found))) {
        Object.assign(values, { found: await sendFrom(opened, "erase", { text: sought }), shown: sought });
        drawForm();
        // The form stays busy a moment longer, or a double click would confirm what nobody has read.
        await new Promise((resume) => setTimeout(resume, 500));
        return true;
      }
      values.found = null;
      await send(opened, "erase", { text: sought, confirmed: true });
      Object.assign(ui, { query: "", message: "", find: "" });
      go(text === null ? { ...NOW, session: null, view: null } : { item: null, view: null }, { replace: true });
      tell("Erased.");
    },
  );
}
