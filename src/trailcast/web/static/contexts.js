// Each context's usefulness. Opening one shows its categories.

import { find, html, name } from "./dom.js";
import { count, percent, points } from "./numbers.js";

const LEAST_SCALE = 0.02;

const list = find("#contexts");
const opened = new Set();
const gainOf = (part) => part.accuracy - part.global_accuracy;
const widestOf = (parts) => Math.max(LEAST_SCALE, ...parts.map((part) => Math.abs(gainOf(part))));

export function showContexts(usefulness) {
  if (list.matches(":has(:focus-visible)")) return;
  const contexts = usefulness.toSorted((one, other) => gainOf(other) - gainOf(one));
  list.replaceChildren(...contexts.map((context) => details(context, widestOf(contexts))));
}

function details(context, widest) {
  const verdict = html("span", { class: "pill" }, context.useful ? "useful" : "not useful");
  const steps = (part) => html("span", { class: "hint" }, `${count(part.steps)} steps`);
  const element = html(
    "details",
    { on: { toggle: () => (element.open ? opened.add(context.context) : opened.delete(context.context)) } },
    row("summary", context.context, context, widest, verdict, context.useful ? "accent" : ""),
    ...context.categories.map((part) => row("div", part.category, part, widestOf(context.categories), steps(part), "")),
  );
  element.open = opened.has(context.context);
  return element;
}

function row(tag, label, part, widest, note, colour) {
  const gain = gainOf(part);
  const length = Math.abs(gain) / widest / 2;
  const bar = html("i", { style: { width: percent(length, 1), left: percent(gain < 0 ? 0.5 - length : 0.5, 1) } });
  const title = `${percent(part.accuracy, 1)} with it, ${percent(part.global_accuracy, 1)} without`;
  const figure = html("span", { class: "figure" }, points(gain));
  return html(tag, { class: `context ${colour}`, title }, name(label), html("span", { class: "gain" }, bar), figure, note);
}
