// The latest drift alerts.

import { find, html, isInUse, name } from "./dom.js";
import { moment } from "./numbers.js";
import { showUser, suggestUser } from "./user.js";

const SHOWN = 30;
const TOPICS_NAMED = 2;

const list = find("#alerts");
const idOf = (alert) => alert.anonymous_id ?? alert.user_id;
const topics = (interests) => interests.slice(0, TOPICS_NAMED).map((interest) => interest.topic).join(", ");

export function showAlerts(alerts) {
  if (isInUse(list) && list.childElementCount) return;
  const latest = alerts.toSorted((one, other) => other.timestamp - one.timestamp).slice(0, SHOWN);
  list.replaceChildren(...latest.map(entry));
  if (latest.length) suggestUser(idOf(latest[0]));
}

function entry(alert) {
  const button = html(
    "button",
    { on: { click: () => showUser(idOf(alert)) } },
    name(alert.user_id),
    html("span", { class: "hint" }, `score ${alert.score.toFixed(1)} · ${moment(alert.timestamp)}`),
    html("span", { class: "change" }, name(topics(alert.before)), "→", name(topics(alert.after))),
  );
  return html("li", {}, button);
}
