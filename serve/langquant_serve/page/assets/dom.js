// Describes elements, and makes the document match. A string always becomes a text node, so nothing that a user wrote
// is ever parsed. An element that stays is left in place, with its focus, selection and scroll.

const byId = (id) => document.getElementById(id);

class Tag {
  constructor(name, props, children) {
    Object.assign(this, { name, props, children });
  }
}

/** `h("p.quiet", {title}, …children)`. Falsy children are left out. `after` is called with the element once drawn. */
function h(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return new Tag(name, { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || null }, children);
}

function patch(parent, ...children) {
  const wanted = new Map();
  for (const child of children.flat(Infinity).filter(Boolean)) {
    const kind = child instanceof Tag ? `${child.name} ${child.props.key ?? child.props.class?.split(" ")[0]}` : "text";
    let key = kind;
    for (let nth = wanted.size; wanted.has(key); nth++) key = `${kind} ${nth}`;
    wanted.set(key, child);
  }
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    if (wanted.has(node.key)) kept.set(node.key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? Object.assign(create(child, parent), { key });
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (child instanceof Tag) update(node, child);
    else if (node.data !== child) node.data = child;
  }
}

function create(child, parent) {
  if (!(child instanceof Tag)) return document.createTextNode("");
  return document.createElementNS(
    child.name === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI,
    child.name,
  );
}

function update(node, { props, children }) {
  const before = node.props ?? {};
  node.props = props;
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (value === before[name] || ["key", "after", "value", "checked"].includes(name)) continue;
    if (name.startsWith("on")) node[name] = value ?? null;
    else if (name === "style")
      for (const it in { ...before.style, ...value }) node.style.setProperty(it, value?.[it] ?? "");
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? (name.startsWith("aria-") ? "true" : "") : value);
  }
  patch(node, children);
  // Compared with the control and not with the last drawing, because the user or the browser may have changed it.
  if ("value" in props && node.value !== String(props.value)) node.value = props.value;
  if ("checked" in props) node.checked = props.checked;
  if (props.after) queueMicrotask(() => props.after(node));
}

const ICONS = {
  logo: "M7 8h10M7 12h7M7 16h4",
  search: "M11 4a7 7 0 1 0 0 14a7 7 0 0 0 0-14M16 16l4.5 4.5",
  undo: "M9 5L4 10l5 5M4 10h10a5 5 0 0 1 0 10h-3",
  pin: "M8 3h8M9.5 3v6L6 14h12l-3.5-5V3M12 14v7",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4",
  drop: "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18M8 12h8",
  add: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  menu: "M4 7h16M4 12h16M4 17h16",
  more: "M5 11.5v1M12 11.5v1M19 11.5v1",
  theme: "M10 4a8.3 8.3 0 1 0 10 10A7 7 0 0 1 10 4",
  earlier: "M14 6l-6 6l6 6",
  later: "M10 6l6 6l-6 6",
};

const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: ICONS[name] }));
const button = (label, onclick, props) => h("button", { type: "button", onclick, ...props }, label);
const iconButton = (name, label, onclick, props) =>
  h("button.square", { type: "button", key: name, "aria-label": label, title: label, onclick, ...props }, icon(name));

function select(label, options, value, choose) {
  const props = { "aria-label": label, value, onchange: (event) => choose(event.target.value) };
  return h(
    "select",
    props,
    options.map(([it, name]) => h("option", { key: it, value: it }, name)),
  );
}
