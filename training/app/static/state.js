// What the page shows, and telling its parts when that changes.

export const state = {
  project: null, // as the server last gave it
  id: null, // of the open picture
  picture: null, // as the server last gave it; null while it loads
  objects: [], // its outlines, each with the `number` of its kind
  steps: [null, null], // what undo and redo would do
  tool: "move",
  kind: null, // that the tools give; null leaves it to the counter
  shown: "", // a picture of the fit in place of the count
  editAt: null, // the point of the one instance to edit
  outlined: true,
  busy: null, // the long job that this page waits for
  saving: 0, // changes on their way
  offline: false,
};

const listeners = [];

/** Call `listener` whenever one of these keys is updated. */
export function watch(keys, listener) {
  listeners.push({ keys, listener });
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { keys, listener } of listeners) if (keys.some((key) => key in changes)) listener();
}
