// Making elements. Text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);

function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const link = (href, text) => Object.assign(make("a", text), { href });
/** Open, if it would hide what was searched for. */
function folded(summary, ...children) {
  const details = make("details", make("summary", summary), ...children);
  return Object.assign(details, { open: Boolean(details.querySelector("mark")) });
}
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => (share === null ? "" : `${(100 * share).toFixed(1)}%`);

/** From the tree that formulas.py gives. */
function mathml(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...children] = node;
  const element = document.createElementNS("http://www.w3.org/1998/Math/MathML", tag);
  for (const attribute of Object.entries(attributes)) element.setAttribute(...attribute);
  element.append(...children.map(mathml));
  return element;
}

function table(headings, rows) {
  const row = (tag, cells) => make("tr", cells.map((cell) => make(tag, cell)));
  return make("div.scroll", make("table", row("th", headings), rows.map((cells) => row("td", cells))));
}

/** Neighbours that have the same value of `key`, as [value, items]. */
function stretches(items, key) {
  const found = [];
  for (const item of items) {
    if (!found.length || found.at(-1)[0] !== key(item)) found.push([key(item), []]);
    found.at(-1)[1].push(item);
  }
  return found;
}
