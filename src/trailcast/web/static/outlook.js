// A prediction, as the user's panel and the path's both show it.

import { hint, html, name } from "./dom.js";
import { percent } from "./numbers.js";

/** With `onPick`, each next action is a button. */
export function outlook({ next, context, end_probability, goals }, onPick) {
  const chances = [["session ends", end_probability], ...Object.entries(goals)];
  return [
    html("h3", {}, "Next click"),
    html("ol", { class: "choices" }, ...next.map((option) => html("li", {}, choice(option, onPick)))),
    hint([`context ${context}`, ...chances.map(([outcome, chance]) => `${outcome} ${percent(chance)}`)].join(" · ")),
  ];
}

function choice({ action, probability }, onPick) {
  const attributes = { class: "choice", style: { "--share": percent(probability, 1) } };
  const content = [name(action), html("span", {}, percent(probability))];
  return onPick
    ? html("button", { ...attributes, on: { click: () => onPick(action) } }, ...content)
    : html("div", attributes, ...content);
}
