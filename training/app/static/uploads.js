// Adding pictures: dropped, chosen, or the sample.

import { post } from "./api.js";
import { byId } from "./dom.js";
import { complain, say } from "./messages.js";
import { inTurn, reload } from "./session.js";
import { state, watch } from "./state.js";

async function upload(files) {
  const failures = [];
  let isFirst = true;
  for (const [index, file] of files.entries()) {
    if (files.length > 1) say(`Adding picture ${index + 1} of ${files.length}`);
    const form = new FormData();
    form.append("picture", file);
    const added = await post("/project/pictures", form).catch((error) => void failures.push(error.message));
    if (added && isFirst) await inTurn(() => reload(added.id));
    isFirst &&= !added;
  }
  await inTurn(() => reload());
  const more = failures.length > 3 ? [`and ${failures.length - 3} more`] : [];
  if (failures.length) say([...failures.slice(0, 3), ...more].join("\n"), true);
}

/** A dropped file, or those in and under a dropped folder. */
async function filesOf(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const reader = entry.createReader(), files = [];
  const nextEntries = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let entries = await nextEntries(); entries.length; entries = await nextEntries()) {
    for (const inner of entries) if (!inner.name.startsWith(".")) files.push(...await filesOf(inner));
  }
  return files;
}

for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
  });
}
addEventListener("drop", ({ dataTransfer }) => {
  const dropped = [...dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesOf(entry) : [item.getAsFile()];
  });
  Promise.all(dropped).then((files) => upload(files.flat()), complain);
});
byId("files").onchange = ({ target }) => {
  upload([...target.files]);
  target.value = "";
};
byId("choose").onclick = byId("welcome-choose").onclick = () => byId("files").click();
byId("sample").onclick = () => inTurn(async () => reload((await post("/project/sample")).id));
watch(["project"], () => byId("welcome").hidden = state.project.pictures.length > 0);
