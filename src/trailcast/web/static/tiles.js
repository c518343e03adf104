// The row of headline figures.

import { find, hint, html, svg } from "./dom.js";
import { count, percent, points, sum } from "./numbers.js";

const SPARK_SECONDS = 60;

export function showTiles({ workers, model }, seconds) {
  const total = (field) => sum(workers, (worker) => worker.totals[field]);
  const sinceStart = model.scored ? { accuracy: model.recent_top1, baseline: model.recent_first_order_top1 } : {};
  const { accuracy, baseline, rate = 0 } = { ...sinceStart, ...seconds.at(-1) };
  const recent = (field) => seconds.slice(-SPARK_SECONDS).flatMap((second) => second[field] ?? []);
  const lags = workers.flatMap((worker) => worker.lag ?? []);

  find("#tiles").replaceChildren(
    accuracy === undefined
      ? tile("Next-click accuracy", "–", "nothing scored yet")
      : tile("Next-click accuracy", percent(accuracy, 1), `${points(accuracy - baseline)} points on first-order`, recent("accuracy"), "accent"),
    tile("Events a second", count(rate), `${count(total("predicted"))} predicted`, recent("rate")),
    tile("Drift alerts", count(total("alerts")), "since the start"),
    lags.length ? tile("Lag", count(sum(lags, Number)), "records not yet read", recent("lag")) : tile("Lag", "–", "no broker in use"),
    tile("Rejected", count(total("rejected")), `and ${count(total("dropped"))} dropped on purpose`, recent("rejectRate"), total("rejected") ? "warning" : ""),
  );
}

function tile(title, figure, note, trend = [], colour = "") {
  const middle = html("div", {}, html("strong", {}, figure), sparkline(trend));
  return html("div", { class: `card tile ${colour}` }, hint(title), middle, hint(note));
}

function sparkline(values) {
  const highest = Math.max(...values);
  if (values.length < 2 || highest === 0) return "";
  const line = values.map((value, index) => [index / (values.length - 1), 1 - value / highest]);
  const frame = { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true };
  return svg("svg", frame, svg("polyline", { class: "line", points: line }));
}
