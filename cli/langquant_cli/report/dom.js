// Makes elements. A string always becomes a text node, so nothing that a user wrote is ever parsed.

const byId = (id) => document.getElementById(id);
const count = new Intl.NumberFormat("en").format;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function shape(tag, attributes, ...children) {
  const made = withAttributes(document.createElementNS(byId("chart").namespaceURI, tag), attributes);
  made.append(...children);
  return made;
}

/** Takes any number of children, where spreading them into a call would overflow the stack. */
function fill(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}
