// Which part of the picture the stage shows. A point of the picture lies at `point * zoom + offset` on the stage.

import { byId } from "./dom.js";

const MOST_ZOOM = 40, MARGIN = 12;
const stage = byId("stage"), listeners = [];
let frame = [1, 1]; // height, width
let isWhole = true;

export const view = { zoom: 1, x: 0, y: 0 };
export const onView = (listener) => listeners.push(listener);

const wholeZoom = () =>
  Math.max(1e-3, Math.min((stage.clientWidth - 2 * MARGIN) / frame[1], (stage.clientHeight - 2 * MARGIN) / frame[0]));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function set(zoom, x, y) {
  const middleX = stage.clientWidth / 2, middleY = stage.clientHeight / 2; // the picture never leaves the middle
  Object.assign(view, {
    zoom,
    x: clamp(x, middleX - frame[1] * zoom, middleX),
    y: clamp(y, middleY - frame[0] * zoom, middleY),
  });
  for (const listener of listeners) listener();
}

export function showWhole(newFrame = frame) {
  frame = newFrame;
  isWhole = true;
  const zoom = Math.min(wholeZoom(), MOST_ZOOM);
  set(zoom, (stage.clientWidth - frame[1] * zoom) / 2, (stage.clientHeight - frame[0] * zoom) / 2);
}

export function pan(dx, dy) {
  isWhole = false;
  set(view.zoom, view.x + dx, view.y + dy);
}

/** About a point of the stage, which stays where it is. */
export function zoomBy(factor, [x, y] = [stage.clientWidth / 2, stage.clientHeight / 2]) {
  isWhole = false;
  const zoom = clamp(view.zoom * factor, Math.min(wholeZoom() / 2, 1), MOST_ZOOM), ratio = zoom / view.zoom;
  set(zoom, x - (x - view.x) * ratio, y - (y - view.y) * ratio);
}

export function onStage(event) {
  const bounds = stage.getBoundingClientRect();
  return [event.clientX - bounds.left, event.clientY - bounds.top];
}

export const inPicture = ([x, y]) => [(x - view.x) / view.zoom, (y - view.y) / view.zoom];
export const isInside = ([x, y]) => x >= 0 && y >= 0 && x < frame[1] && y < frame[0];

/** Clear a canvas that covers the stage, and give its context with the picture's coordinates. */
export function freshContext(canvas) {
  const ratio = devicePixelRatio, context = canvas.getContext("2d");
  const width = Math.round(stage.clientWidth * ratio), height = Math.round(stage.clientHeight * ratio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.reset();
  context.setTransform(view.zoom * ratio, 0, 0, view.zoom * ratio, view.x * ratio, view.y * ratio);
  return context;
}

new ResizeObserver(() => isWhole ? showWhole() : pan(0, 0)).observe(stage);
