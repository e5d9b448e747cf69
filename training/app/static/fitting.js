// The panel's fit: making it, looking at it, editing it and downloading it.

import { download } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { complain } from "./messages.js";
import { change, whileBusy } from "./session.js";
import { state, update, watch } from "./state.js";

const number = (ariaLabel, value) => ({ type: "number", step: "any", ariaLabel, title: ariaLabel, value });
const SHIFT = [number("Pixels to the right", 20), number("Pixels down", 0)];
const INPUTS = {
  remove: [],
  recolor: [{ type: "color", ariaLabel: "Colour", value: "#e69f00" }],
  scale: [number("Factor", 1.2)],
  rotate: [number("Degrees", 90)],
  move: SHIFT,
  duplicate: SHIFT,
};

function prototype(kind, index) {
  const src = `/pictures/${state.id}/fit/prototypes/${index}?key=${state.picture.fit.key}`;
  const caption = state.picture.fit.stale ? `${kind} (out of date)` : kind;
  return element("figure", {}, element("img", { src, alt: "", loading: "lazy" }), element("figcaption", {}, caption));
}

function show() {
  const fit = state.picture?.fit, action = byId("edit-action").value;
  if (!fit && state.shown) return update({ shown: "" });
  byId("fit").textContent = state.busy === "Fitting" ? "Fitting…" : fit ? "Fit again" : "Fit prototypes";
  byId("fit").disabled = Boolean(state.busy) || !state.picture?.total || Boolean(fit && !fit.stale);
  byId("fitted").hidden = !fit;
  byId("stale").hidden = !fit?.stale;
  if (!fit) return;
  byId("fitted").classList.toggle("stale", fit.stale);
  byId("shown").value = state.shown;
  fill(byId("prototypes"), [state.id, fit], () => fit.kinds.map(prototype));
  fill(byId("edit-which"), [fit.kinds, state.editAt], () => [
    ...state.editAt ? [element("option", { id: "edit-clicked", value: "" }, "the clicked object")] : [],
    new Option("all objects", ""),
    ...fit.kinds.map((kind) => new Option(kind, kind)),
  ]);
  fill(byId("edit-values"), action, () => INPUTS[action].map((properties) => element("input", properties)));
}

function valuesOf(input) {
  if (input.type === "number") return [input.valueAsNumber || 0];
  return input.value.match(/\w\w/g).map((level) => parseInt(level, 16));
}

byId("fit").onclick = () => whileBusy("Fitting", `/pictures/${state.id}/fit`);
byId("shown").onchange = ({ target }) => update({ shown: target.value });
byId("edit-action").onchange = show;
byId("edit").onclick = async () => {
  const id = state.id, values = [...byId("edit-values").children].flatMap(valuesOf);
  const which = { kind: byId("edit-which").value || null, at: byId("edit-clicked")?.selected ? state.editAt : null };
  const isDone = await change("edit", { action: byId("edit-action").value, values, ...which });
  if (isDone && id === state.id) update({ shown: state.shown || "edited.png" });
};
for (const button of byId("fit-downloads").children) {
  const { file } = button.dataset, stem = () => state.picture.name.replace(/^.*\/|\.[^.]*$/g, "");
  button.onclick = () => download(`/pictures/${state.id}/fit/${file}`, `${stem()}.${file}`).catch(complain);
}
watch(["picture", "busy", "shown", "editAt"], show);
