// Places a graph's nodes by forces. It starts from where they last were, so that the picture holds still.

import { clamp, sum } from "./numbers.js";

const ROUNDS = 240;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
const PULL = { insideCommunity: 0.5, acrossCommunities: 0.06, toCommunity: 0.8, toCentre: 0.5 };
const MARGIN = { x: 52, top: 16, bottom: 28 };
const GAP = 7;
const RADIUS_OF_UNIT_CHARGE = 5;

let places = new Map();

/** Gives each node an `x` and a `y` in the box. Nodes have a `radius`; edges have nodes as their ends. */
export function layOut(nodes, edges, width, height) {
  const bodies = new Map(nodes.map((node, index) => [node, bodyOf(node, index)]));
  const communities = [...Map.groupBy(nodes, (node) => node.community).values()];
  const groups = communities.map((members) => members.map((node) => bodies.get(node)));
  const springs = edges.map(({ source, target, probability }) => {
    const pull = source.community === target.community ? PULL.insideCommunity : PULL.acrossCommunities;
    return [bodies.get(source), bodies.get(target), pull * Math.sqrt(probability)];
  });
  for (let round = ROUNDS; round > 0; round--) relax(groups, springs, width / height, (0.5 * round) / ROUNDS);
  places = new Map(nodes.map((node) => [node.action, bodies.get(node)]));

  fit(bodies, "x", MARGIN.x, width - MARGIN.x);
  fit(bodies, "y", MARGIN.top, height - MARGIN.bottom);
  for (let round = 0; round < 30; round++) separate(nodes, width, height);
}

/** A new node starts on a spiral. Large ones push harder, which leaves room for their labels. */
function bodyOf(node, index) {
  const [distance, angle] = [Math.sqrt(index + 1), index * GOLDEN_ANGLE];
  const { x, y } = places.get(node.action) ?? { x: distance * Math.cos(angle), y: distance * Math.sin(angle) };
  return { x, y, charge: node.radius / RADIUS_OF_UNIT_CHARGE };
}

/** One round of forces, in which no body moves further than `reach`. */
function relax(groups, springs, aspect, reach) {
  const bodies = groups.flat();
  for (const body of bodies) {
    body.dx = (-PULL.toCentre * body.x) / aspect;
    body.dy = -PULL.toCentre * body.y * aspect;
    for (const other of bodies) pull(body, other, -other.charge / (distanceSquared(body, other) + 0.01));
  }
  for (const group of groups) {
    const centre = { x: sum(group, (body) => body.x) / group.length, y: sum(group, (body) => body.y) / group.length };
    for (const body of group) pull(body, centre, PULL.toCommunity);
  }
  for (const [source, target, strength] of springs) {
    pull(source, target, strength);
    pull(target, source, strength);
  }
  for (const body of bodies) {
    const share = Math.min(0.15, reach / (Math.hypot(body.dx, body.dy) || 1));
    body.x += body.dx * share;
    body.y += body.dy * share;
  }
}

function pull(body, towards, strength) {
  body.dx += (towards.x - body.x) * strength;
  body.dy += (towards.y - body.y) * strength;
}

const distanceSquared = (one, other) => (one.x - other.x) ** 2 + (one.y - other.y) ** 2;

function fit(bodies, axis, start, end) {
  const values = [...bodies.values()].map((body) => body[axis]);
  const [least, most] = [Math.min(...values) - 0.1, Math.max(...values) + 0.1];
  for (const [node, body] of bodies) node[axis] = start + ((body[axis] - least) / (most - least)) * (end - start);
}

function separate(nodes, width, height) {
  for (const node of nodes) {
    for (const other of nodes) {
      const distance = Math.sqrt(distanceSquared(node, other));
      const overlap = node.radius + other.radius + GAP - distance;
      if (distance === 0 || overlap <= 0) continue;
      node.x += ((node.x - other.x) / distance) * (overlap / 2);
      node.y += ((node.y - other.y) / distance) * (overlap / 2);
    }
    node.x = clamp(node.x, node.radius, width - node.radius);
    node.y = clamp(node.y, node.radius + 2, height - node.radius - 14);
  }
}
