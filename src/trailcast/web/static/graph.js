// The navigation graph. However large the site, it draws only the busiest actions and their likeliest moves.

import { find, isInUse, legendEntry, svg } from "./dom.js";
import { labels } from "./labels.js";
import { layOut } from "./layout.js";
import { count, percent } from "./numbers.js";
import { startOrAddStep } from "./path.js";

const COLOURS = 10;
const LIKELY = 0.15;
const MOVES_IN_FOCUS = 6;
const NARROW = 600;

const picture = find("#graph");
const size = find("#graph-size");
const colours = new Map();
let latest = null;

export function showGraph(graph, contexts, actions) {
  latest = { graph, contexts, actions };
  if (!isInUse(picture) || !picture.childElementCount) draw();
}

function draw() {
  if (!latest?.graph.nodes.length) return;
  const { graph, contexts, actions } = latest;
  const { width, height } = picture.getBoundingClientRect();
  if (!width) return;
  const nodes = busiest(graph, Number(size.value), width);
  const edges = nodes.flatMap((node) => node.moves.filter(isDrawn));
  assignColours(nodes);
  layOut(nodes, edges, width, height);
  paint(nodes, edges, width);

  const found = `${contexts.communities.length} communities, modularity ${contexts.modularity.toFixed(2)}`;
  find("#graph-summary").textContent = `${nodes.length} of ${count(actions)} actions · ${found}`;
  const coloured = contexts.communities.filter(({ id }) => colours.has(id)).sort((a, b) => b.share - a.share);
  const entry = ({ id, share }) => legendEntry(colours.get(id), `${id} · ${percent(share)}`);
  const others = nodes.some((node) => !colours.has(node.community)) ? [legendEntry("", "others")] : [];
  find("#communities").replaceChildren(...coloured.map(entry), ...others);
}

/** A node's likeliest move, and its likely ones inside its community. The others show when it is pointed at. */
const isDrawn = ({ source, target, probability }, rank) =>
  rank === 0 || (source.community === target.community && (rank < 3 || probability >= LIKELY));

/** The nodes to draw, each with its `moves` to the others, likeliest first. */
function busiest(graph, limit, width) {
  const largest = width < NARROW ? 12 : 18;
  const radiusOf = (node) => 3.5 + largest * Math.sqrt(node.traffic / graph.nodes[0].traffic);
  const nodes = graph.nodes.slice(0, limit).map((node) => ({ ...node, radius: radiusOf(node), moves: [] }));
  for (const { source, target, probability } of graph.edges.toSorted((a, b) => b.probability - a.probability)) {
    if (source !== target && nodes[source] && nodes[target]) {
      nodes[source].moves.push({ source: nodes[source], target: nodes[target], probability });
    }
  }
  return nodes;
}

/** A community keeps its colour for as long as it is in the picture. */
function assignColours(nodes) {
  const shown = new Set(nodes.flatMap((node) => node.community ?? []));
  for (const community of colours.keys()) if (!shown.has(community)) colours.delete(community);
  const free = Array.from({ length: COLOURS }, (_, index) => `colour-${index}`);
  const unused = free.filter((colour) => ![...colours.values()].includes(colour));
  for (const community of shown) if (!colours.has(community) && unused.length) colours.set(community, unused.shift());
}

const colourOf = (node) => colours.get(node.community) ?? "";

function paint(nodes, edges, width) {
  const [litEdges, names] = [svg("g", {}), svg("g", {})];
  const marks = new Map(nodes.map((node) => [node, mark(node, focus)]));

  /** Picks out one node and where it leads, or with null, none. */
  function focus(node) {
    const moves = node?.moves.slice(0, MOVES_IN_FOCUS) ?? [];
    const chances = new Map(moves.map((move) => [move.target, ` · ${percent(move.probability)}`]));
    const lit = node ? [node, ...chances.keys()] : nodes;
    picture.classList.toggle("focused", node !== null);
    for (const [each, element] of marks) element.classList.toggle("lit", lit.includes(each));
    litEdges.replaceChildren(...moves.map((move) => arrow(move, "lit")));
    names.replaceChildren(...labels(lit, width, (each) => chances.get(each) ?? ""));
  }

  picture.replaceChildren(arrowhead(), ...edges.map((edge) => arrow(edge, "")), litEdges, ...marks.values(), names);
  focus(null);
}

function mark(node, focus) {
  const [enter, leave, pick] = [() => focus(node), () => focus(null), () => startOrAddStep(node.action)];
  const keydown = (event) => event.key === "Enter" && pick();
  const on = { pointerenter: enter, focus: enter, pointerleave: leave, blur: leave, click: pick, keydown };
  const circle = svg("circle", { cx: node.x, cy: node.y, r: node.radius });
  const attributes = { class: `node ${colourOf(node)}`, tabindex: 0, role: "button", on };
  return svg("g", attributes, svg("title", {}, node.action), circle);
}

/** It bends to its right, so that a move and its reverse can both be seen. */
function arrow({ source, target, probability }, state) {
  const [dx, dy] = [target.x - source.x, target.y - source.y];
  const bend = { x: source.x + dx / 2 - dy / 7, y: source.y + dy / 2 + dx / 7 };
  const short = (target.radius + 7) / Math.hypot(target.x - bend.x, target.y - bend.y);
  const end = [target.x + (bend.x - target.x) * short, target.y + (bend.y - target.y) * short];
  return svg("path", {
    class: `edge ${source.community === target.community ? colourOf(source) : "across"} ${state}`,
    d: `M${source.x},${source.y} Q${bend.x},${bend.y} ${end}`,
    "stroke-width": 0.5 + probability * source.radius * 0.4,
    "marker-end": "url(#arrowhead)",
  });
}

function arrowhead() {
  const shape = { markerWidth: 7, markerHeight: 8, refX: 1, refY: 4, markerUnits: "userSpaceOnUse", orient: "auto" };
  return svg("marker", { id: "arrowhead", ...shape }, svg("path", { d: "M0,0.5 7,4 0,7.5z" }));
}

if (innerWidth < NARROW) size.selectedIndex = 0;
size.addEventListener("change", draw);
new ResizeObserver(draw).observe(picture.parentElement);
