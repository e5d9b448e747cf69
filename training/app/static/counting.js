// The panel's controls for how pictures are counted: settings, learning and teaching.

import { showTeaching } from "./dialogs.js";
import { byId, setValue } from "./dom.js";
import { say } from "./messages.js";
import { change, changeProject, inTurn, reload, whileBusy } from "./session.js";
import { state, watch } from "./state.js";

const SETTINGS = ["sensitivity", "granularity", "channel", "z"];

function show() {
  const { picture, project } = state;
  for (const name of picture && !state.saving ? SETTINGS : []) setValue(name, picture.settings[name]);
  byId("restore").hidden = !picture?.has_strikes;
  byId("learn").disabled = !picture?.objects || !picture.unlearnt;
  byId("share").disabled = project.pictures.length < 2;
  byId("teach").disabled = Boolean(state.busy || project.activity) || !project.pictures.some((row) => row.checked);
  byId("teach").title = byId("teach").disabled ? "Check one or more pictures first" : "";
  const uses = [
    project.weights && (project.teaching ? "what was taught" : project.weights),
    project.examples_from && `the examples of ${project.examples_from}`,
  ].filter(Boolean);
  byId("method").hidden = !uses.length;
  byId("method-text").textContent = `Unchecked pictures are counted with ${uses.join(" and ")}.`;
  byId("show-teaching").hidden = !project.teaching;
}

for (const name of SETTINGS) {
  byId(name).onchange = ({ target }) => {
    const text = target.value.trim().toLowerCase();
    if (target.type !== "range") target.blur();
    change("configure", { [name]: text === "" ? null : isNaN(text) ? text : Number(text) });
  };
}
byId("restore").onclick = () => change("restore");
byId("learn").onclick = async () => {
  const { id, total } = state.picture;
  if (await change("learn") && state.picture?.id === id) say(`Learnt: ${total} before, ${state.picture.total} now.`);
};
byId("share").onclick = async () => {
  if (await change("count_like")) await inTurn(() => reload());
};
byId("teach").onclick = async () => {
  const answer = await whileBusy("Teaching", "/project/teach");
  if (answer) showTeaching(answer.teaching);
};
byId("show-teaching").onclick = () => showTeaching(state.project.teaching);
byId("as-shipped").onclick = () => changeProject("count_as_shipped");
watch(["picture", "project", "busy", "saving"], () => state.project && show());
