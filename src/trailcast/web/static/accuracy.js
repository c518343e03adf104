// The chart of accuracy over time, beside the baseline's.

import { find, svg } from "./dom.js";
import { percent } from "./numbers.js";

const MARGIN = { left: 34, right: 46, top: 8, bottom: 20 };
const TICK_STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.25];
const LABEL_HEIGHT = 13;

export function showAccuracy(timeline) {
  const chart = find("#accuracy-chart");
  const seconds = timeline.filter((second) => second.accuracy !== undefined);
  if (seconds.length < 2) return chart.replaceChildren();

  const { width, height } = chart.getBoundingClientRect();
  const [first, last] = [seconds[0], seconds.at(-1)];
  const ticks = ticksFor(seconds.flatMap((second) => [second.accuracy, second.baseline]));
  const x = scale(first.time, last.time, MARGIN.left, width - MARGIN.right);
  const y = scale(ticks[0], ticks.at(-1), height - MARGIN.bottom, MARGIN.top);
  const line = (field) => seconds.map((second) => [x(second.time), y(second[field])]);
  const text = (content, attributes) => svg("text", { dy: "0.35em", ...attributes }, content);
  const [ownY, baselineY] = apart(y(last.accuracy), y(last.baseline));

  chart.replaceChildren(
    ...ticks.flatMap((tick) => [
      svg("line", { class: "rule", x1: x(first.time), x2: x(last.time), y1: y(tick), y2: y(tick) }),
      text(percent(tick), { x: MARGIN.left - 6, y: y(tick), "text-anchor": "end" }),
    ]),
    text(`${last.time - first.time} s ago`, { x: x(first.time), y: height - 6 }),
    text("now", { x: x(last.time), y: height - 6, "text-anchor": "end" }),
    svg("polygon", { class: "band accent", points: [...line("accuracy"), ...line("baseline").reverse()] }),
    svg("polyline", { class: "line", points: line("baseline") }),
    svg("polyline", { class: "line accent", points: line("accuracy") }),
    text(percent(last.accuracy, 1), { class: "latest accent", x: x(last.time) + 6, y: ownY }),
    text(percent(last.baseline, 1), { class: "latest", x: x(last.time) + 6, y: baselineY }),
  );
}

const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);

function ticksFor(values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const step = TICK_STEPS.find((each) => most - least <= 4 * each);
  const lowest = Math.min(Math.floor(least / step), 1 / step - 1);
  const length = Math.max(Math.ceil(most / step) - lowest, 1) + 1;
  return Array.from({ length }, (_, index) => (lowest + index) * step);
}

/** Two labels' heights, moved so that they do not overlap. */
function apart(one, other) {
  const push = (Math.max(LABEL_HEIGHT - Math.abs(one - other), 0) / 2) * (one <= other ? 1 : -1);
  return [one - push, other + push];
}
