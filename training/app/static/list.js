// The list of pictures, with the progress of counting them.

import { byId, element, fill, plural, showText } from "./dom.js";
import { isWaiting, open } from "./session.js";
import { state, watch } from "./state.js";

const STATUS = {
  failed: "✕ failed",
  waiting: "waiting",
  checked: "✓ checked",
  doubtful: "⚠ doubtful",
  counted: "counted",
};

export const totalOf = (row) => Object.values(row.counts ?? {}).reduce((sum, count) => sum + count, 0);

export function statusOf(row) {
  if (!row.counts) return row.error ? "failed" : "waiting";
  return row.checked ? "checked" : row.doubt ? "doubtful" : "counted";
}

function entry(row) {
  const status = statusOf(row), src = `/pictures/${row.id}/thumbnail?key=${row.pixels_key}`;
  return [
    row.pixels_key
      ? element("img", { className: "thumbnail", loading: "lazy", alt: "", src })
      : element("span", { className: "thumbnail" }),
    element("span", { className: "name", title: row.name }, row.name),
    element("small", { className: status, title: row.error ?? row.doubt ?? "" }, STATUS[status]),
    element("b", {}, row.counts ? String(totalOf(row)) : ""),
  ];
}

function show() {
  const rows = state.project.pictures, list = byId("pictures"), ids = rows.map((row) => row.id);
  fill(list, ids, () => ids.map((id) => element("li", {}, element("button", { onclick: () => open(id) }))));
  rows.forEach((row, index) => {
    const button = list.children[index].firstChild, current = String(row.id === state.id);
    fill(button, row, () => entry(row));
    if (button.ariaCurrent === current) return;
    button.ariaCurrent = current;
    if (row.id === state.id) button.scrollIntoView({ block: "nearest" });
  });
  const done = rows.length - rows.filter(isWaiting).length, checked = rows.filter((row) => row.checked).length;
  const summary = done < rows.length
    ? `Counted ${done} of ${rows.length}`
    : `${plural(rows.length, "picture")}, ${checked} checked`;
  const { unread } = state.project;
  const leftOut = unread.length ? `. Left out for their format: ${plural(unread.length, "file")}, as ${unread[0]}` : "";
  showText("progress-text", summary + leftOut);
  Object.assign(byId("progress"), { max: rows.length || 1, value: done, hidden: done === rows.length });
  Object.assign(byId("folder"), { textContent: state.project.folder, title: `Saved in ${state.project.folder}` });
}

watch(["project", "picture"], show);
byId("toggle-list").onclick = () => document.body.classList.toggle("list-toggled");
