// The picture itself: a small copy at once, and all of its pixels when the zoom calls for them.

import { byId, showText } from "./dom.js";
import { state, update, watch } from "./state.js";
import { onView, showWhole, view, zoomBy } from "./viewport.js";

const sheet = byId("sheet"), small = byId("screen"), full = byId("full");
let framed = null; // the picture and size that the view was last fitted to

function setSource(image, address) {
  if (image.getAttribute("src") === address) return;
  image.hidden = true; // or the previous picture would show under the new outlines
  if (address) image.src = address;
  else image.removeAttribute("src");
}

function showPixels() {
  const picture = state.picture?.frame && state.picture, base = `/pictures/${state.id}`;
  setSource(small, picture ? `${base}/screen?key=${picture.pixels_key}` : null);
  if (picture?.fit && state.shown) return setSource(full, `${base}/fit/${state.shown}?key=${picture.fit.key}`);
  const address = picture && `${base}/full?key=${picture.pixels_key}`;
  const isCoarse = picture && !small.hidden && view.zoom * picture.frame[1] > small.naturalWidth;
  setSource(full, isCoarse || (address && full.getAttribute("src") === address) ? address : null);
}

function showNotice() {
  const { picture, project } = state, isWaiting = picture && !picture.objects && !project.problem;
  const isDrawing = state.shown && picture?.fit && full.hidden;
  showText("notice", picture?.error ?? (isWaiting ? "Counting…" : isDrawing ? "Drawing…" : null));
}

function show() {
  for (const id of ["stage", "toolbar", "footer"]) byId(id).hidden = !state.id;
  const frame = state.picture?.frame;
  if (frame && framed !== `${state.id} ${frame}`) {
    framed = `${state.id} ${frame}`;
    Object.assign(sheet.style, { height: `${frame[0]}px`, width: `${frame[1]}px` });
    showWhole(frame);
  }
  showPixels();
  showNotice();
}

function adjust() {
  const [contrast, brightness] = ["contrast", "brightness"].map((id) => 2 ** byId(id).valueAsNumber);
  sheet.style.filter = contrast === 1 && brightness === 1 ? "" : `brightness(${brightness}) contrast(${contrast})`;
}

for (const image of [small, full]) {
  image.onload = () => {
    image.hidden = false;
    show();
  };
}
full.onerror = () => state.shown && showText("notice", "The fit could not be drawn. Fit again.");
onView(() => {
  sheet.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.zoom})`;
  sheet.classList.toggle("magnified", view.zoom >= 4);
  byId("zoom-fit").textContent = `${Math.round(100 * view.zoom)}%`;
  showPixels();
});
watch(["picture", "shown"], show);
watch(["project"], showNotice);
watch(["outlined"], () => byId("outlined").checked = state.outlined);
byId("contrast").oninput = byId("brightness").oninput = adjust;
byId("outlined").onchange = (event) => update({ outlined: event.target.checked });
byId("zoom-in").onclick = () => zoomBy(1.5);
byId("zoom-out").onclick = () => zoomBy(1 / 1.5);
byId("zoom-fit").onclick = () => showWhole();
