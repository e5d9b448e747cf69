// Choosing a tool, and the kind that it gives.

import { askKind } from "./dialogs.js";
import { byId, element, fill } from "./dom.js";
import { state, update, watch } from "./state.js";
import { chosenKind, TOOLS } from "./tools.js";

/** A kind that was chosen for one tool is not carried to the next, where it would be given unnoticed. */
export const chooseTool = (tool) =>
  update({ tool, kind: tool === state.tool ? state.kind : null, shown: "", outlined: true });

const buttons = Object.entries(TOOLS).map(([name, { label, key }]) =>
  element(
    "button",
    { id: `tool-${name}`, role: "radio", title: `${label} (${key.toUpperCase()})`, onclick: () => chooseTool(name) },
    `${label} `,
    element("kbd", { ariaHidden: "true" }, key.toUpperCase()),
  )
);
byId("tools").append(...buttons);

function show() {
  for (const button of buttons) button.ariaChecked = String(button.id === `tool-${state.tool}` && !state.shown);
  byId("region-shape").hidden = state.tool !== "region";
  byId("kind-choice").hidden = !["add", "assign", "example"].includes(state.tool);
  const kind = chosenKind();
  const names = [...new Set([...(state.picture?.kinds ?? []).map(({ name }) => name), kind ?? []].flat())];
  fill(byId("kind"), [names, state.tool], () => [
    ...state.tool === "add" ? [new Option("its own kind", "")] : [],
    ...names.map((name) => new Option(name, name)),
    element("option", { id: "new-kind" }, "a new kind…"),
  ]);
  byId("kind").value = kind ?? "";
}

byId("kind").onchange = ({ target }) => {
  target.blur();
  if (!byId("new-kind").selected) return update({ kind: target.value || null });
  show();
  askKind((kind) => update({ kind }));
};
watch(["tool", "kind", "picture", "shown"], show);
show();
