// One user's path, prediction and interests.

import { latestOnly } from "./api.js";
import { find, hint, html, legendEntry, name, onSubmit, svg } from "./dom.js";
import { moment, percent, sum } from "./numbers.js";
import { outlook } from "./outlook.js";

const STEPS_SHOWN = 6;
const TOPICS_SHOWN = 6;

const input = find("#user-id");
const lookUp = latestOnly("user", ({ answer, error }) => {
  find("#user-answer").replaceChildren(...(error ? [hint(error)] : describe(answer)));
});
const queryFor = (id) => Object.entries({ id, history: true });
let shownId = null;

export function showUser(id) {
  input.value = shownId = id;
  return lookUp(queryFor(id));
}

/** Fills the panel, if the reader has not touched it. */
export function suggestUser(id) {
  if (shownId === null && !input.value && document.activeElement !== input) showUser(id);
}

export async function followUser() {
  if (shownId !== null && find("#follow").checked) await lookUp(queryFor(shownId));
}

function describe(user) {
  const cut = user.path.length > STEPS_SHOWN ? [html("li", { title: user.path.join(" › ") }, "…")] : [];
  return [
    html("h3", {}, `Path, until ${moment(user.last_seen)}`),
    html("ol", { class: "steps" }, ...cut, ...user.path.slice(-STEPS_SHOWN).map((step) => html("li", {}, name(step)))),
    ...outlook(user),
    ...(user.interests.length ? interestsOverTime([...user.earlier_interests, user.interests]) : []),
  ];
}

/** A band for each main topic, as thick at each step as the topic's weight. */
function interestsOverTime(history) {
  const steps = history.map((interests) => new Map(interests.map(({ topic, weight }) => [topic, weight])));
  const peak = (topic) => Math.max(...steps.map((weights) => weights.get(topic) ?? 0));
  const named = new Set(steps.flatMap((weights) => [...weights.keys()]));
  const topics = [...named].sort((one, other) => peak(other) - peak(one)).slice(0, TOPICS_SHOWN);

  const columns = steps.length > 1 ? steps : [steps[0], steps[0]];
  const ceiling = (layers) =>
    columns.map((weights, step) => [step, 1 - sum(topics.slice(0, layers), (topic) => weights.get(topic) ?? 0)]);
  const band = (_, layer) =>
    svg("polygon", { class: `band colour-${layer}`, points: [...ceiling(layer + 1), ...ceiling(layer).reverse()] });
  const frame = { class: "interests", viewBox: `0 0 ${columns.length - 1} 1`, preserveAspectRatio: "none" };
  const entry = (topic, layer) => legendEntry(`colour-${layer}`, name(topic), percent(steps.at(-1).get(topic) ?? 0));
  return [
    html("h3", {}, steps.length > 1 ? `Interests, over the last ${steps.length} steps` : "Interests"),
    svg("svg", frame, svg("rect", { class: "band", width: columns.length, height: 1 }), ...topics.map(band)),
    html("ul", { class: "legend" }, ...topics.map(entry)),
  ];
}

onSubmit(find("#user form"), () => showUser(input.value));
