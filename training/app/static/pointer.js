// Mouse, pen and fingers on the picture: clicks, drags, panning and zooming, and showing what they are about to do.

import { byId } from "./dom.js";
import { objectAt, shapePath, strokeClearly, traceObject } from "./shapes.js";
import { state, watch } from "./state.js";
import { activeTool } from "./tools.js";
import { freshContext, inPicture, isInside, onStage, onView, pan, view, zoomBy } from "./viewport.js";

const SLIP = 5; // screen pixels that a click may move
const DOUBLE_CLICK = 500; // milliseconds
const stage = byId("stage");
const pressed = new Map(); // each pointer's place on the stage
let gesture = null; // from the first press to the last release
let hover = null, lastClick = null, isSpaceDown = false;

const distance = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]);
const aimedAt = (place, tool) => tool.aims ? objectAt(state.objects, inPicture(place), true) : undefined;
const drawnPoints = ({ shape, points }) => shape === "polygon" ? points : [points[0], points.at(-1)];

function showIntent() {
  const tool = activeTool(), context = freshContext(byId("gesture"));
  const object = hover && !gesture?.isDrag ? aimedAt(hover, tool) : undefined;
  byId("hint").textContent = tool.hint(object);
  const pans = gesture?.isDrag ? !gesture.shape : isSpaceDown || !(tool.click || tool.drag);
  stage.style.cursor = pans ? "grab" : object ? "pointer" : "crosshair";
  if (object) strokeClearly(context, traceObject(new Path2D(), object), "#fff", 3);
  if (gesture?.isDrag && gesture.shape) {
    strokeClearly(context, shapePath(gesture.shape, drawnPoints(gesture)), "#fff", 2);
  }
  if (state.shown && state.editAt) {
    const [x, y] = state.editAt;
    strokeClearly(context, shapePath("circle", [[x, y], [x + 7 / view.zoom, y]]), "#fff", 3);
  }
}

function click({ tool, start }, time) {
  const isSecond = lastClick && time - lastClick.time < DOUBLE_CLICK && distance(lastClick.start, start) < SLIP;
  const isRepeat = isSecond && lastClick.tool === tool;
  lastClick = { start, time, tool };
  if (!isRepeat && isInside(inPicture(start))) tool.click?.(inPicture(start), aimedAt(start, tool));
}

stage.onpointerdown = (event) => {
  const start = onStage(event), tool = event.button === 0 && !isSpaceDown ? activeTool() : {};
  document.activeElement.blur();
  stage.setPointerCapture(event.pointerId);
  pressed.set(event.pointerId, start);
  gesture = pressed.size > 1
    ? { tool: {}, isDrag: true, points: [] }
    : { tool, start, id: state.id, shape: tool.shape?.(), points: [inPicture(start)], isDrag: false };
};

stage.onpointermove = (event) => {
  const place = hover = onStage(event), before = pressed.get(event.pointerId);
  if (before && gesture && (gesture.isDrag ||= distance(place, gesture.start) > SLIP)) {
    pressed.set(event.pointerId, place);
    const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
    if (other) zoomBy(distance(place, other) / (distance(before, other) || 1), other);
    if (gesture.shape) gesture.points.push(inPicture(place));
    else pan((place[0] - before[0]) / pressed.size, (place[1] - before[1]) / pressed.size);
  }
  showIntent();
};

stage.onpointerup = stage.onpointercancel = (event) => {
  pressed.delete(event.pointerId);
  if (pressed.size) return;
  if (event.type === "pointerup" && gesture?.id === state.id) {
    if (!gesture.isDrag) click(gesture, event.timeStamp);
    else if (gesture.shape) gesture.tool.drag(drawnPoints(gesture));
  }
  gesture = null;
  showIntent();
};

stage.onpointerleave = () => {
  hover = null;
  showIntent();
};
stage.oncontextmenu = (event) => event.preventDefault();
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1); // some browsers count lines
  zoomBy(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), onStage(event)); // a pinch on a touchpad has ctrlKey
}, { passive: false });

for (const type of ["keydown", "keyup", "blur"]) {
  addEventListener(type, (event) => {
    if (event.key === "Escape") gesture = null;
    if (event.key === " " || type === "blur") isSpaceDown = type === "keydown";
    showIntent();
  });
}
onView(showIntent);
watch(["tool", "kind", "picture", "shown", "editAt"], showIntent);
