// Keeping `state` in step with the server.
//
// Changes are sent one by one in their order, and each is bound to the picture that was open when it was made.

import { get, post } from "./api.js";
import { complain, say } from "./messages.js";
import { state, update } from "./state.js";

const POLL_BUSY = 400, POLL_IDLE = 3000; // milliseconds
let queue = Promise.resolve();
let latest = 0; // counts the requests for a picture, so that a late answer never replaces a newer one
let outlines = { key: null, objects: [] };
let timer;

export const currentRow = () => state.project?.pictures.find((row) => row.id === state.id);
export const isWaiting = (row) => !row.counts && !row.error;

async function showPicture(id, request) {
  if (id !== state.id) return void await request();
  const turn = ++latest, picture = await request(), found = picture.objects;
  const loaded = found && found.key !== outlines.key
    ? { key: found.key, objects: (await get(`/project/outlines/${found.key}`)).objects }
    : outlines;
  if (turn !== latest || id !== state.id) return;
  outlines = loaded;
  const objects = found ? [...outlines.objects, ...found.added] : [];
  objects.forEach((object, index) => object.number = found.numbers[index]);
  const row = currentRow();
  if (row) {
    const counts = found ? Object.fromEntries(picture.kinds.map((kind) => [kind.name, kind.count])) : null;
    Object.assign(row, { counts, checked: picture.checked, doubt: picture.doubt, error: picture.error });
  }
  update({ picture, objects, steps: picture.steps });
  if (!found) pollSoon(POLL_BUSY);
}

const loadPicture = (id) => showPicture(id, () => get(`/pictures/${id}`));

export function open(id) {
  history.replaceState(null, "", id ? `#${id}` : location.pathname);
  update({ id, picture: null, objects: [], shown: "", editAt: null });
  return id ? loadPicture(id).catch(complain) : undefined;
}

export function step(by) {
  const rows = state.project.pictures, next = rows[rows.indexOf(currentRow()) + by];
  if (next) open(next.id);
  return Boolean(next);
}

async function loadProject() {
  const turn = latest, project = await get("/project");
  // A change made meanwhile is newer than this list.
  const row = turn !== latest || state.saving ? currentRow() : null;
  if (row) project.pictures = project.pictures.map((other) => other.id === row.id ? row : other);
  update({ project, offline: false, steps: row ? state.steps : project.steps });
}

/** Load the project and a picture again: the one with this `id`, or else the first. */
export async function reload(id = state.id) {
  await loadProject();
  const rows = state.project.pictures, shown = (rows.find((row) => row.id === id) ?? rows[0])?.id ?? null;
  await (shown && shown === state.id ? loadPicture(shown) : open(shown));
  pollSoon(POLL_BUSY);
}

function pollSoon(delay) {
  clearTimeout(timer);
  timer = setTimeout(poll, delay);
}

async function poll() {
  try {
    await loadProject();
    const isBehind = !state.picture?.objects || String(state.steps) !== String(state.picture.steps);
    if (!currentRow()) await open(state.project.pictures[0]?.id ?? null);
    else if (isBehind && !state.saving) await loadPicture(state.id);
  } catch {
    update({ offline: true });
  }
  const isBusy = state.project?.pictures.some(isWaiting) && !state.project.problem;
  // A long list takes the server longer to make, and is asked for less often.
  pollSoon(isBusy ? POLL_BUSY + 2 * state.project.pictures.length : POLL_IDLE);
}

/** Run `job` after the changes before it. Resolves to whether it went well. */
export function inTurn(job) {
  update({ saving: state.saving + 1 });
  queue = queue.then(job).then(() => true, (error) => (complain(error), false))
    .finally(() => update({ saving: state.saving - 1 }));
  return queue;
}

/** Call a method of the open picture. */
export function change(action, values) {
  const id = state.id;
  return inTurn(() => showPicture(id, () => post(`/pictures/${id}/${action}`, values)));
}

export function changeProject(action, values) {
  return inTurn(() => post(`/project/${action}`, values).then(() => reload()));
}

export function turn(direction) {
  return inTurn(async () => {
    const { label, pictures } = await post(`/project/${direction}`);
    if (!label) return;
    await reload(pictures.length === 1 ? pictures[0] : state.id);
    say(`${direction === "undo" ? "Undone" : "Done again"}: ${label}`);
  });
}

/** For a job that takes long. Other changes go on meanwhile. Resolves to its answer, or to nothing if it failed. */
export async function whileBusy(busy, address) {
  update({ busy });
  await queue;
  const answer = await post(address).catch(complain);
  update({ busy: null });
  await inTurn(() => reload());
  return answer;
}
