// The table of all pictures, and the project's downloads.

import { download } from "./api.js";
import { byId, element, plural } from "./dom.js";
import { statusOf, totalOf } from "./list.js";
import { complain } from "./messages.js";
import { state, watch } from "./state.js";

const dialog = byId("table-dialog"), status = byId("export-status"), buttons = [...byId("exports").children];

function show() {
  if (!dialog.open) return;
  const rows = state.project.pictures, kinds = [...new Set(rows.flatMap((row) => Object.keys(row.counts ?? {})))];
  const numbersOf = (row) => {
    const counts = new Map(Object.entries(row.counts ?? {}));
    return [totalOf(row), ...kinds.map((kind) => counts.get(kind) ?? 0)].map((number) => row.counts ? number : "");
  };
  const numbers = rows.map(numbersOf);
  const sums = ["total", ...kinds].map((_, column) => numbers.reduce((sum, line) => sum + Number(line[column]), 0));
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, String(cell))));
  byId("table").replaceChildren(
    element("thead", {}, line("th", ["Picture", "State", "Total", ...kinds])),
    element("tbody", {}, ...rows.map((row, index) => line("td", [row.name, statusOf(row), ...numbers[index]]))),
    element("tfoot", {}, line("td", ["All", "", ...sums])),
  );
}

async function save(file) {
  const forms = file === "counts.zip" ? [...byId("forms").querySelectorAll(":checked")] : [];
  status.textContent = "Measuring all pictures…";
  for (const button of buttons) button.disabled = true;
  try {
    const headers = await download(`/project/${file}?${forms.map(({ value }) => `form=${value}`).join("&")}`, file);
    const missing = Number(headers.get("X-Pictures-Missing"));
    status.textContent = `Saved ${file}${missing ? `, without ${plural(missing, "picture")} that failed` : ""}.`;
  } catch (error) {
    status.textContent = `The download failed: ${error.message}`;
    if (!dialog.open) complain(error);
  }
  for (const button of buttons) button.disabled = false;
}

export function openTable() {
  status.textContent = "";
  dialog.showModal();
  show();
}

for (const button of buttons) button.onclick = () => save(button.dataset.file);
byId("open-table").onclick = openTable;
watch(["project"], show);
