// Paths on a canvas, and finding the object under the pointer. Coordinates are the picture's.

import { view } from "./viewport.js";

export const STRUCK = -1, OUTSIDE = -2; // in place of the number of an object's kind
const REACH = 6; // screen pixels beside an object that still mean it

export function traceObject(path, { rings }) {
  for (const ring of rings) {
    path.moveTo(ring[0], ring[1]);
    for (let index = 2; index < ring.length; index += 2) path.lineTo(ring[index], ring[index + 1]);
    path.lineTo(ring[0], ring[1]); // closePath takes longer the longer the path is
  }
  return path;
}

/** A box by two corners, a circle by its centre and a point of its rim, or a line or polygon. */
export function shapePath(shape, points) {
  const path = new Path2D(), [x0, y0] = points[0], [x1, y1] = points.at(-1);
  if (shape === "box") path.rect(x0, y0, x1 - x0, y1 - y0);
  else if (shape === "circle") path.arc(x0, y0, Math.hypot(x1 - x0, y1 - y0), 0, 2 * Math.PI);
  else {
    for (const [x, y] of points) path.lineTo(x, y);
    path.closePath();
  }
  return path;
}

/** In a colour on a dark edge, so that it shows on any ground. `width` is in screen pixels. */
export function strokeClearly(context, path, color, width) {
  context.lineJoin = "bevel";
  Object.assign(context, { strokeStyle: "#000b", lineWidth: (width + 1.75) / view.zoom }).stroke(path);
  Object.assign(context, { strokeStyle: color, lineWidth: width / view.zoom }).stroke(path);
}

const tester = document.createElement("canvas").getContext("2d");

/** The standing object at a point, the user's first; or else, if `nearby`, the nearest within reach. */
export function objectAt(objects, [x, y], nearby) {
  const reach = REACH / view.zoom;
  const near = objects.filter(({ box, number }) =>
    number !== STRUCK && x > box[0] - reach && x < box[2] + reach && y > box[1] - reach && y < box[3] + reach
  );
  const hit = near.findLast((object) => tester.isPointInPath(traceObject(new Path2D(), object), x, y));
  if (hit || !nearby) return hit;
  const gap = ({ center, size }) => Math.hypot(center[0] - x, center[1] - y) - size / 2;
  return near.filter((object) => gap(object) < reach).sort((one, other) => gap(one) - gap(other))[0];
}
