// The panel's account of the open picture: its total, kinds, examples, regions and scale, and checking it.

import { byId, element, fill, plural, showText } from "./dom.js";
import { say } from "./messages.js";
import { change, changeProject, inTurn, reload, step } from "./session.js";
import { state, update, watch } from "./state.js";

function namedRow({ name, count }, onRename, onRemove, ...before) {
  const onchange = ({ target }) => {
    onRename(target.value);
    target.value = name; // until the server agrees
    target.blur();
  };
  return element(
    "li",
    {},
    ...before,
    element("input", { type: "text", value: name, maxLength: 200, ariaLabel: `Name of ${name}`, onchange }),
    element("b", {}, String(count)),
    element("button", { ariaLabel: `Remove ${name}`, title: `Remove ${name}`, onclick: onRemove }, "✕"),
  );
}

function kindRow(row) {
  const kind = row.name, onchange = ({ target }) => changeProject("set_color", { kind, color: target.value });
  const swatch = element("input", { type: "color", value: row.color, ariaLabel: `Colour of ${kind}`, onchange });
  const rename = (name) => {
    if (state.kind === kind) update({ kind: name.trim() || null });
    change("rename_kind", { kind, name });
  };
  return namedRow(row, rename, () => change("remove_kind", { kind }), swatch);
}

function regionRow(row) {
  const region = row.name;
  return namedRow(row, (name) => change("rename_region", { region, name }), () => change("remove_region", { region }));
}

function sizeButton(size) {
  const text = size ? `Count things about ${Math.round(size)} px across` : "Find the size again";
  return element("button", { className: "wide", onclick: () => change("configure", { size }) }, text);
}

function show() {
  const picture = state.picture, { kinds = [], regions = [], examples = [], scale, doubt } = picture ?? {};
  byId("panel").hidden = !state.id;
  byId("panel").inert = !picture;
  byId("total").textContent = picture?.total ?? "–";
  byId("total-noun").textContent = (picture?.total === 1 ? "object" : "objects") +
    (regions.length ? " in regions" : "");
  showText("doubt", doubt && `Doubtful: ${doubt}.`);
  fill(byId("kinds"), kinds, () => kinds.map(kindRow));
  byId("examples").hidden = !examples.length;
  byId("examples-text").textContent = `Counting what looks like ${plural(examples.length, "example")}.`;
  const sizes = picture?.settings.size ? [null] : picture?.other_sizes ?? [];
  fill(byId("sizes"), sizes, () => sizes.map(sizeButton));
  byId("checked").checked = Boolean(picture?.checked);
  byId("checked").disabled = byId("check-next").disabled = !picture?.objects;
  fill(byId("regions"), regions, () => regions.map(regionRow));
  byId("no-regions").hidden = regions.length > 0;
  byId("clear-scale").hidden = !scale;
  byId("scale-text").textContent = scale
    ? `A pixel is ${Number(scale.pixel_size.toPrecision(4))} ${scale.unit}.`
    : "Sizes are in the file's own unit, or in pixels.";
}

export function checkAndGoOn() {
  if (!state.picture?.objects) return;
  change("check").then((isDone) => isDone && inTurn(() => reload()));
  if (!step(1)) say("That was the last picture.");
}

watch(["picture"], show);
byId("clear-examples").onclick = () => change("clear_examples");
byId("clear-scale").onclick = () => change("clear_scale");
byId("checked").onchange = ({ target }) => change("check", { checked: target.checked });
byId("check-next").onclick = checkAndGoOn;
byId("leave-out").onclick = () => {
  change("leave_out").then((isDone) => isDone && inTurn(() => reload()));
  step(1) || step(-1);
};
