// Keeps the panels up to date while the page can be seen.

import { showAccuracy } from "./accuracy.js";
import { showAlerts } from "./alerts.js";
import { ask, hasToken, setToken } from "./api.js";
import { showContexts } from "./contexts.js";
import { find, onSubmit } from "./dom.js";
import { showGraph } from "./graph.js";
import { timeline } from "./history.js";
import { refreshPath } from "./path.js";
import { showTiles } from "./tiles.js";
import { followUser } from "./user.js";

const PAUSE_MS = 1000;
const TICKS_PER_MODEL = 3;

let ticksUntilModel = 0;

async function refresh() {
  const { answer: status, error, status: code } = await ask("status");
  find("#sign-in").hidden = code !== 401;
  if (code === 401 || code === 403) find("main").hidden = true;
  if (code === 401) return showState("Locked", hasToken() ? "That is not this server’s token." : "");
  if (error) return showState(code ? "Refused" : "Offline", `No data: ${error}.`);

  find("main").hidden = false;
  showWorkers(status);
  const seconds = timeline(status.workers);
  showTiles(status, seconds);
  showAccuracy(seconds);
  showAlerts(status.workers.flatMap((worker) => worker.alerts));
  await followUser();
  if (status.model.actions && ticksUntilModel-- === 0) {
    ticksUntilModel = TICKS_PER_MODEL - 1;
    await refreshModel(status.model);
  }
}

async function refreshModel(model) {
  const [{ answer: graph }, { answer: contexts }] = await Promise.all([ask("graph"), ask("contexts")]);
  if (!graph || !contexts) return;
  showGraph(graph, contexts, model.actions);
  showContexts(contexts.usefulness);
  await refreshPath(graph.nodes.map((node) => node.action));
}

function showWorkers({ workers, unreachable }) {
  const waits = new Set(workers.map((worker) => worker.waiting_for).filter(Boolean));
  const notices = [...waits].map((cause) => `Waiting for ${cause}.`);
  if (unreachable.length) notices.push(`These figures leave out ${unreachable.join(", ")}, which gave no answer.`);
  const live = workers.length > 1 ? `Live · ${workers.length} workers` : "Live";
  showState(workers[0].waiting_for ? "Waiting" : live, notices.join(" "));
}

function showState(state, notice) {
  Object.assign(find("#state"), { textContent: state, className: `pill ${notice ? "warning" : "accent"}` });
  const banner = Object.assign(find("#notice"), { hidden: !notice });
  if (banner.textContent !== notice) banner.textContent = notice; // or a screen reader would repeat it
}

onSubmit(find("#sign-in"), () => {
  setToken(find("#token").value.trim());
  refresh();
});

for (;;) {
  if (!document.hidden) await refresh().catch(reportError);
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
}
