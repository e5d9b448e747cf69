// Drawing the objects, examples and regions over the picture.

import { byId } from "./dom.js";
import { OUTSIDE, shapePath, strokeClearly, STRUCK, traceObject } from "./shapes.js";
import { state, watch } from "./state.js";
import { freshContext, inPicture, onView, view } from "./viewport.js";

const MOST_OUTLINES = 1500; // with more in sight, or with tiny ones, objects are dots
const MOST_LIVE = 300; // with more in sight, the drawing is moved as a whole, and made again once the view rests
const REST = 90; // milliseconds
const canvas = byId("objects");
let drawn = { ...view, number: 0 }, timer, frameRequest;

function inSight() {
  const [left, top] = inPicture([0, 0]), [right, bottom] = inPicture([canvas.clientWidth, canvas.clientHeight]);
  return state.objects.filter(({ box, number }) =>
    number !== STRUCK && box[2] > left && box[0] < right && box[3] > top && box[1] < bottom
  );
}

function drawDots(context, objects, color) {
  for (const [fillStyle, edge] of [["#000", 1], [color, 0]]) {
    context.fillStyle = fillStyle;
    for (const { center, size } of objects) {
      const half = (Math.min(Math.max(size * view.zoom / 5, 1), 3) + edge) / view.zoom;
      context.fillRect(center[0] - half, center[1] - half, 2 * half, 2 * half);
    }
  }
}

function drawOutlines(context, objects, color) {
  const path = objects.reduce(traceObject, new Path2D());
  context.fillStyle = `${color}26`;
  context.fill(path);
  strokeClearly(context, path, color, 2);
  drawDots(context, objects.filter((object) => !("candidate" in object)), "#fff"); // those that the user added
}

function drawLabel(context, text, [x, y]) {
  context.save();
  context.translate(x, y);
  context.scale(1 / view.zoom, 1 / view.zoom);
  Object.assign(context, { font: "600 12px system-ui, sans-serif", fillStyle: "#000b" });
  context.fillRect(0, -18, context.measureText(text).width + 8, 18);
  Object.assign(context, { fillStyle: "#fff" }).fillText(text, 4, -5);
  context.restore();
}

function drawMarks(context, { regions, examples }) {
  for (const { shape, points, name } of regions) {
    strokeClearly(context, shapePath(shape, points), "#fff", 2);
    drawLabel(context, name, points[shape === "circle" ? 1 : 0]);
  }
  context.setLineDash([5 / view.zoom, 4 / view.zoom]);
  for (const { place: [x, y, ...corner] } of examples) {
    const path = corner.length
      ? shapePath("box", [[x, y], corner])
      : shapePath("circle", [[x, y], [x + 8 / view.zoom, y]]);
    strokeClearly(context, path, "#fff", 1.5);
  }
}

function draw() {
  const context = freshContext(canvas), picture = state.picture;
  const isShown = picture && state.outlined && !state.shown, objects = isShown ? inSight() : [];
  canvas.style.transform = "";
  drawn = { ...view, number: objects.length };
  if (!isShown) return;
  for (const [number, members] of Map.groupBy(objects, (object) => object.number)) {
    const color = number === OUTSIDE ? "#777777" : picture.kinds[number].color;
    const isDot = ({ size }) => objects.length > MOST_OUTLINES || size * view.zoom < 5;
    drawOutlines(context, members.filter((object) => !isDot(object)), color);
    drawDots(context, members.filter(isDot), color);
  }
  drawMarks(context, picture);
}

function drawSoon() {
  cancelAnimationFrame(frameRequest);
  frameRequest = requestAnimationFrame(draw);
}

onView(() => {
  const ratio = view.zoom / drawn.zoom;
  canvas.style.transform = `translate(${view.x - drawn.x * ratio}px, ${view.y - drawn.y * ratio}px) scale(${ratio})`;
  clearTimeout(timer);
  if (drawn.number > MOST_LIVE) timer = setTimeout(draw, REST);
  else drawSoon();
});
watch(["objects", "outlined", "shown"], drawSoon);
