// The box in which to build a path and see what would come next.

import { latestOnly } from "./api.js";
import { find, hint, html, isInUse, onSubmit } from "./dom.js";
import { outlook } from "./outlook.js";

const input = find("#step");
const answerBox = find("#path-answer");
const predict = latestOnly("predict", ({ answer, error }) => {
  if (!answer) return answerBox.replaceChildren(error ? hint(error) : "");
  const unknown = answer.unknown.length ? [hint(`Never seen: ${answer.unknown.join(", ")}`)] : [];
  answerBox.replaceChildren(...unknown, ...outlook(answer, addStep));
});
let path = [];
let isReadersOwn = false;

export const addStep = (action) => change([...path, action]);

/** Asks again, as the model has moved on. Until the reader makes a path, the busiest action stands as an example. */
export async function refreshPath(busiest) {
  if (isInUse(find("#path")) && path.length) return;
  find("#actions").replaceChildren(...busiest.map((value) => html("option", { value })));
  if (!isReadersOwn) path = busiest.slice(0, 1);
  await show();
}

function change(steps) {
  [path, isReadersOwn] = [steps, true];
  show();
}

function show() {
  const step = (action, index) => {
    const on = { click: () => change(path.toSpliced(index, 1)) };
    return html("li", {}, html("button", { class: "name", title: `Remove ${action}`, on }, action));
  };
  find("#steps").replaceChildren(...path.map(step));
  return predict(path.map((action) => ["action", action]));
}

/** A step that is typed or picked from the graph replaces the example. */
export const startOrAddStep = (action) => change(isReadersOwn ? [...path, action] : [action]);

onSubmit(find("#path form"), () => {
  startOrAddStep(input.value);
  input.value = "";
});
