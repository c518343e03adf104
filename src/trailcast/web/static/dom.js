// Builds elements. Text only ever becomes a text node, so no action name or id can become markup.

export const find = (selector) => document.querySelector(selector);

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Text from the stream: cut to fit, and whole in its tooltip. */
export const name = (text) => html("span", { class: "name", title: text }, text);

export const hint = (text) => html("p", { class: "hint" }, text);

export const legendEntry = (colour, ...children) => html("li", {}, html("i", { class: colour }), ...children);

/** True while the reader points at an element or has tabbed into it, when a redraw would move things under them. */
export const isInUse = (element) => element.matches(":hover, :has(:focus-visible)");

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

function fill(element, { on = {}, style = {}, ...attributes }, children) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  for (const [key, value] of Object.entries(style)) element.style.setProperty(key, value);
  for (const [key, listener] of Object.entries(on)) element.addEventListener(key, listener);
  element.append(...children);
  return element;
}
