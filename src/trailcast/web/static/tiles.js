// The row of headline figures.

import { find, hint, html, svg } from "./dom.js";
import { count, percent, points, sum } from "./numbers.js";

const SPARK_SECONDS = 60;

export function showTiles({ workers, model }, seconds) {
  const shards = workers.flatMap((worker) => worker.shards);
  const total = (figureOf) => sum(shards, (shard) => figureOf(shard.totals));
  const forAllReasons = (field) => total((totals) => sum(Object.values(totals[field]), Number));
  const trend = (field) => seconds.slice(-SPARK_SECONDS).flatMap((second) => second[field] ?? []);
  const lately = model.scored ? { accuracy: model.recent_top1, baseline: model.recent_first_order_top1 } : {};
  const { accuracy, baseline, rate = 0 } = { ...lately, ...seconds.at(-1) };
  const [share, lead] =
    accuracy === undefined
      ? ["–", "nothing scored yet"]
      : [percent(accuracy, 1), `${points(accuracy - baseline)} points over first-order`];
  const [rejected, dropped] = [forAllReasons("rejected"), forAllReasons("dropped")];

  find("#tiles").replaceChildren(
    tile("Next-click accuracy", share, lead, trend("accuracy"), "accent"),
    tile("Events a second", count(rate), `${count(total((totals) => totals.predictions))} in all`, trend("rate")),
    tile("Drift alerts", count(total((totals) => totals.alerts)), "sent in all"),
    tile("Lag", count(sum(shards, (shard) => shard.lag_records)), "records not yet read", trend("lag")),
    tile("Rejected", count(rejected), `${count(dropped)} dropped on purpose`, trend("rejectRate"), rejected ? "warning" : ""),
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
