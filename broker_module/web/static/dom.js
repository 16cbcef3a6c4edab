// Elements are only ever built from nodes and text, so no alert or catalogue can write markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** The nodes and texts of a nested list, without those that a condition left out. */
export const present = (children) =>
  children.flat(Infinity).filter((child) => child || child === 0);

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

export const action = (text, onclick, title) =>
  html("button", { type: "button", class: "plain", onclick, title }, text);

export const message = (heading, ...rest) =>
  html("div", { class: "empty" }, html("h2", {}, heading), rest);

/** Swap an element for its newer self. The keyboard keeps its place. */
export function swap(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const controls = (element) => [...element.querySelectorAll("a, button, input")];
  const focused = controls(old).indexOf(document.activeElement);
  old.replaceWith(fresh);
  controls(fresh)[focused]?.focus({ preventScroll: true });
}
