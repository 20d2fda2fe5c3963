// Text reaches the page only as text nodes, so nothing that a user typed can become markup.

/** `el("a.card", {href}, child, ...)`. Children that are null or false are left out. */
export function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (content[0]?.constructor === Object) {
    const { label, ...properties } = content.shift();
    Object.assign(node, properties);
    if (label) node.setAttribute("aria-label", label);
  }
  return fill(node, ...content);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export function svg(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

export const button = (text, onclick, kind = "plain") =>
  el(`button.${kind}`, { type: "button", onclick }, text);

export const option = (value, text = value) => el("option", { value }, text);

export const badge = (kind, text = kind) => el(`span.badge.${kind}`, text);

export function tableRow(headings, cells) {
  const labelled = (cell, index) => {
    const td = el("td", cell);
    td.dataset.heading = headings[index]; // On a phone, each cell shows its own heading.
    return td;
  };
  return el("tr", cells.map(labelled));
}

export function table(headings, rows) {
  const head = el("thead", el("tr", ...headings.map((heading) => el("th", heading))));
  const body = el("tbody", ...rows.map((cells) => tableRow(headings, cells)));
  return el("div.scrolls", el("table", head, body));
}

/** Keeps one node for each item, and fills it again only when the item has changed. */
export function keyedList(parent, keyOf, make, refill) {
  const known = new Map();
  return (items) => {
    const keys = new Set(items.map(keyOf));
    for (const [key, { node }] of known) {
      if (!keys.has(key) && known.delete(key)) node.remove();
    }
    items.forEach((item, index) => {
      if (!known.has(keyOf(item))) known.set(keyOf(item), { node: make(item) });
      const kept = known.get(keyOf(item));
      const text = JSON.stringify(item);
      if (kept.text !== text) refill(kept.node, item);
      kept.text = text;
      if (parent.children[index] !== kept.node) {
        parent.insertBefore(kept.node, parent.children[index] ?? null);
      }
    });
  };
}

/** Says in `output` how an act went. Resolves to whether it did. */
export async function reporting(output, waiting, act) {
  const say = (kind, text) => Object.assign(output, { className: kind, textContent: text });
  say("waiting", waiting);
  try {
    say("good", (await act()) ?? "");
    return true;
  } catch (error) {
    say("bad", error.message);
    return false;
  }
}

export function form(onsubmit, ...children) {
  const submit = (event) => {
    event.preventDefault();
    onsubmit();
  };
  return el("form", { onsubmit: submit }, ...children);
}
