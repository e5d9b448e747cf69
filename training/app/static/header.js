// The header and the banner: the picture's name, whether all is saved, undo and redo, and what stops counting.

import { byId } from "./dom.js";
import { changeProject, currentRow, turn } from "./session.js";
import { state, watch } from "./state.js";

function show() {
  const name = currentRow()?.name ?? "", job = state.busy ?? state.project?.activity;
  byId("title").textContent = name;
  document.title = name ? `${name} – repeats` : "repeats";
  byId("saved").textContent = state.offline ? "Not connected" : job ? `${job}…` : state.saving ? "Saving…" : "Saved";
  ["undo", "redo"].forEach((id, index) => {
    const label = state.steps[index];
    Object.assign(byId(id), { disabled: !label, title: label ? `${byId(id).textContent}: ${label}` : "" });
  });
  const problem = state.offline
    ? "The server does not answer. Start `repeats app` again, and this page goes on where it was."
    : state.project?.problem;
  byId("problem").hidden = !problem && !state.picture?.error;
  byId("problem-text").textContent = problem ?? "This picture could not be counted.";
}

byId("undo").onclick = () => turn("undo");
byId("redo").onclick = () => turn("redo");
byId("retry").onclick = () => changeProject("refresh");
watch(["project", "picture", "steps", "saving", "busy", "offline"], show);
