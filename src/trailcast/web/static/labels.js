// Labels as many of a graph's nodes as fit without overlap, the earlier ones first.

import { svg } from "./dom.js";
import { clamp } from "./numbers.js";

const MAX_CHARACTERS = 24;
const MAJOR_RADIUS = 11;
const HEIGHT = 13;

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 11.5px ${getComputedStyle(document.body).fontFamily}`;

/** `noteOf` gives what follows a node's name. Only a major node's label may cover a node, if it has to. */
export function labels(nodes, width, noteOf) {
  const dots = nodes.map(({ x, y, radius }) => ({ x, y, halfWidth: radius * 0.85, halfHeight: radius * 0.85 }));
  const taken = [];
  return nodes.flatMap((node) => {
    const text = shorten(node.action) + noteOf(node);
    const isMajor = node.radius >= MAJOR_RADIUS;
    const free = placesFor(node, ruler.measureText(text).width / 2 + 2, width).filter((box) => isFree(box, taken));
    const box = free.find((each) => isFree(each, dots)) ?? (isMajor && free[0]);
    if (!box) return [];
    taken.push(box);
    return svg("text", { class: isMajor ? "major" : "", x: box.x, y: box.y, dy: "0.35em" }, text);
  });
}

/** The end of a long name is kept, as that is where URLs differ. */
function shorten(text) {
  const characters = [...text];
  return characters.length > MAX_CHARACTERS ? `…${characters.slice(1 - MAX_CHARACTERS).join("")}` : text;
}

function placesFor({ x, y, radius }, halfWidth, width) {
  const [across, down] = [radius + halfWidth + 1, radius + HEIGHT / 2 + 1];
  return [[0, down], [0, -down], [across, 0], [-across, 0]]
    .map(([dx, dy]) => ({ x: clamp(x + dx, halfWidth, width - halfWidth), y: y + dy, halfWidth, halfHeight: HEIGHT / 2 }))
    .filter((box) => box.y >= HEIGHT / 2);
}

const isFree = (box, taken) =>
  taken.every(
    (other) =>
      Math.abs(box.x - other.x) >= box.halfWidth + other.halfWidth ||
      Math.abs(box.y - other.y) >= box.halfHeight + other.halfHeight,
  );
