// What a click and a drag on the picture do, and the words that say so beforehand.
//
// `hint` and `click` get the `point` and, for a tool that `aims`, the `object` there. `drag` gets the points of `shape`.

import { askScale } from "./dialogs.js";
import { byId } from "./dom.js";
import { change } from "./session.js";
import { state, update } from "./state.js";

const quoted = (name) => `“${name}”`;
const kindOf = (object) => quoted(state.picture.kinds[object.number]?.name ?? "outside the regions");

/** The kind that a tool gives. Reassigning and examples need one, and adding may leave it open. */
export function chosenKind() {
  if (state.kind || state.tool === "add") return state.kind;
  return (state.tool === "example" ? state.picture?.examples.at(-1)?.kind : state.picture?.kinds?.[0]?.name) ??
    "object";
}

export const TOOLS = {
  move: {
    label: "Move",
    key: "v",
    aims: true,
    hint: (object) => object ? `This is ${kindOf(object)}. Drag to move the picture.` : "Drag to move, scroll to zoom.",
  },
  add: {
    label: "Add",
    key: "a",
    hint: () => `Click a missed object to add it ${state.kind ? `as ${quoted(state.kind)}` : "to its own kind"}.`,
    click: (point) => change("add", { x: point[0], y: point[1], kind: state.kind }),
  },
  strike: {
    label: "Strike",
    key: "x",
    aims: true,
    shape: () => "polygon",
    hint: (object) => object ? `Click to strike this ${kindOf(object)}.` : "Click a false hit, or draw around several.",
    click: (_, object) => object && change("strike", { at: object.anchor }),
    drag: (lasso) => change("strike", { lasso }),
  },
  assign: {
    label: "Reassign",
    key: "k",
    aims: true,
    shape: () => "polygon",
    hint: (object) =>
      `Click ${object ? `to make this ${kindOf(object)}` : "or draw around objects to make them"} ${
        quoted(chosenKind())
      }.`,
    click: (_, object) => object && change("assign", { kind: chosenKind(), at: object.anchor }),
    drag: (lasso) => change("assign", { kind: chosenKind(), lasso }),
  },
  pick: {
    label: "Pick",
    key: "c",
    aims: true,
    hint: (object) => `Click to count only ${object ? kindOf(object) : "one object's kind"}, and strike all others.`,
    click(_, object) {
      const kind = state.picture.kinds[object?.number]?.name;
      if (kind) change("keep_kind", { kind });
    },
  },
  example: {
    label: "Example",
    key: "e",
    aims: true,
    shape: () => "box",
    hint: () => `Click or box an example of ${quoted(chosenKind())}. The picture is then searched for its like.`,
    click: (point, object) => change("add_example", { place: object?.box ?? point, kind: chosenKind() }),
    drag: (corners) => change("add_example", { place: corners.flat(), kind: chosenKind() }),
  },
  region: {
    label: "Region",
    key: "r",
    shape: () => byId("region-shape").value,
    hint: () =>
      `Drag ${byId("region-shape").value === "circle" ? "from the middle " : ""}to count only inside a region.`,
    drag(points) {
      byId("measuring").open = true;
      change("add_region", { shape: byId("region-shape").value, points });
    },
  },
  scale: {
    label: "Scale",
    key: "l",
    shape: () => "line",
    hint: () => "Drag along something whose length you know.",
    drag: ([start, end]) => askScale(start, end),
  },
};

const IDLE = { hint: () => "Clicks do nothing until the picture is counted." };
const EDITING = {
  hint: () => "Click an object to edit just that one, or choose a tool to go back to the count.",
  click: (editAt) => update({ editAt }),
};

export function activeTool() {
  if (state.shown) return EDITING;
  return state.picture?.objects ? TOOLS[state.tool] : IDLE;
}
