// Adds up the workers' histories, and smooths them.

import { sum } from "./numbers.js";

const SECONDS_SHOWN = 300;
const STEPS_PER_ACCURACY = 8000;
const SECONDS_PER_RATE = 5;

/** One entry a second, oldest first: `{time, rate, rejectRate, lag, accuracy, baseline}`. */
export function timeline(workers) {
  const seconds = totalsBySecond(workers);
  return seconds.map(({ time, lag_records: lag }, index) => {
    const lately = seconds.slice(Math.max(index + 1 - SECONDS_PER_RATE, 0), index + 1);
    const rateOf = (field) => sum(lately, (second) => second[field]) / lately.length;
    return { time, lag, rate: rateOf("predictions"), rejectRate: rateOf("rejected"), ...accuracyAt(seconds, index) };
  });
}

function totalsBySecond(workers) {
  const entries = workers.flatMap((worker) => worker.history);
  const byTime = Map.groupBy(entries, (entry) => entry.time);
  const own = workers[0].history;
  if (!own.length) return [];
  // Another worker may not have closed the newest second yet.
  const last = own.at(-1).time - (workers.length > 1 ? 1 : 0);
  const seconds = [];
  for (let time = Math.max(Math.min(...byTime.keys()), last + 1 - SECONDS_SHOWN); time <= last; time++) {
    const total = (field) => [field, sum(byTime.get(time) ?? [], (entry) => entry[field])];
    const fields = ["predictions", "rejected", "scored", "hits", "first_order_hits", "lag_records"];
    seconds.push({ time, ...Object.fromEntries(fields.map(total)) });
  }
  return seconds;
}

/** Over as many seconds as it takes to hold enough steps, so that a quiet site's line is as steady as a busy one's. */
function accuracyAt(seconds, index) {
  let [scored, hits, baseline] = [0, 0, 0];
  for (; index >= 0 && scored < STEPS_PER_ACCURACY; index--) {
    scored += seconds[index].scored;
    hits += seconds[index].hits;
    baseline += seconds[index].first_order_hits;
  }
  return scored ? { accuracy: hits / scored, baseline: baseline / scored } : {};
}
