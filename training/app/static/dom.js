// Building elements. Text is only ever set as text, since it may be the name of a user's file or kind.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Show `text` in an element, or hide the element if there is none. */
export function showText(id, text) {
  Object.assign(byId(id), { textContent: text ?? "", hidden: !text });
}

const drawn = new WeakMap();

/** Build an element's children anew, but only if `data` has changed, so that focus and typing survive. */
export function fill(parent, data, build) {
  const text = JSON.stringify(data);
  if (drawn.get(parent) === text) return;
  drawn.set(parent, text);
  parent.replaceChildren(...build());
}

/** Set an input's value, unless the user is at it. */
export function setValue(id, value) {
  if (!byId(id).matches(":active, :not([type=range]):focus")) byId(id).value = value ?? "";
}

export const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
