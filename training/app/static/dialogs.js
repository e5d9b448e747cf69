// The small dialogs: a new kind's name, a line's length, and what teaching achieved.

import { byId } from "./dom.js";
import { change } from "./session.js";

function ask(name, onAnswer) {
  const dialog = byId(`${name}-dialog`);
  dialog.querySelector(".cancel").onclick = () => dialog.close();
  byId(`${name}-form`).onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    onAnswer();
  };
  dialog.showModal();
}

export function askKind(onName) {
  byId("kind-name").value = "";
  ask("kind", () => onName(byId("kind-name").value.trim() || null));
}

export function askScale(start, end) {
  ask("scale", () => {
    byId("measuring").open = true;
    const length = byId("length").valueAsNumber, unit = byId("unit").value, everywhere = byId("everywhere").checked;
    change("set_scale", { start, end, length, unit, everywhere });
  });
}

export function showTeaching(report) {
  byId("teaching").textContent = report;
  byId("teaching-dialog").showModal();
}
