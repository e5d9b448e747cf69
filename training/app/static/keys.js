// Keyboard shortcuts, and the dialog that lists them.

import { byId, element } from "./dom.js";
import { step, turn } from "./session.js";
import { state, update } from "./state.js";
import { openTable } from "./table.js";
import { checkAndGoOn } from "./tally.js";
import { chooseTool } from "./toolbar.js";
import { TOOLS } from "./tools.js";
import { showWhole, zoomBy } from "./viewport.js";

const showHelp = () => byId("help-dialog").showModal();
const DIGITS = [..."123456789"];

// Each has its keys, what the dialog shows for them, what it does, and the call.
const SHORTCUTS = [
  ...Object.entries(TOOLS).map(([name, { key, label }]) => [[key], key.toUpperCase(), label, () => chooseTool(name)]),
  [DIGITS, "1 to 9", "The kind to give", (key) => update({ kind: state.picture?.kinds?.[key - 1]?.name ?? null })],
  [["arrowleft", "p"], "← or P", "Previous picture", () => step(-1)],
  [["arrowright", "n"], "→ or N", "Next picture", () => step(1)],
  [["enter"], "Enter", "Check this picture, and go to the next", checkAndGoOn],
  [["h"], "H", "Hide or show the outlines", () => update({ outlined: !state.outlined })],
  [["+", "="], "+", "Zoom in", () => zoomBy(1.5)],
  [["-"], "−", "Zoom out", () => zoomBy(1 / 1.5)],
  [["0"], "0", "Show the whole picture", () => showWhole()],
  [[], "Space", "Hold it to move the picture with any tool"],
  [["ctrl+z"], "Ctrl+Z", "Undo", () => turn("undo")],
  [["ctrl+shift+z", "ctrl+y"], "Ctrl+Shift+Z", "Redo", () => turn("redo")],
  [["t"], "T", "Table and export", openTable],
  [["?"], "?", "This list", showHelp],
];

/** Whether the control that has the focus needs this key itself. */
function isTaken({ target, key }) {
  if (target.matches("input:not([type=range], [type=checkbox], [type=color])")) return true;
  if (key === "Enter") return target.matches("button, summary, select, input");
  return key.startsWith("Arrow") && target.matches("select, [type=range]");
}

addEventListener("keydown", (event) => {
  if (!state.project || event.altKey || isTaken(event) || document.querySelector("dialog[open]")) return;
  const prefix = event.ctrlKey || event.metaKey ? (event.shiftKey ? "ctrl+shift+" : "ctrl+") : "";
  const key = prefix + event.key.toLowerCase(), call = SHORTCUTS.find(([keys]) => keys.includes(key))?.[3];
  if (!call || (event.repeat && key === "enter")) return;
  event.preventDefault();
  call(key);
});
// After a click with the mouse, Enter and Space belong to the picture again, and do not press that button once more.
addEventListener("click", ({ detail, target }) => detail && target.closest("button, summary")?.blur());

byId("shortcuts").append(
  ...SHORTCUTS.flatMap(([, shown, text]) => [element("dt", {}, element("kbd", {}, shown)), element("dd", {}, text)]),
);
byId("open-help").onclick = showHelp;
