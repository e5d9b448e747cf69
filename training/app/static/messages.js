// The passing line at the foot of the picture.

import { byId, showText } from "./dom.js";

let timer;

export function say(text, isError = false) {
  showText("message", text);
  byId("message").classList.toggle("error", isError);
  clearTimeout(timer);
  timer = setTimeout(() => showText("message", null), isError ? 12_000 : 4000);
}

export const complain = (error) => say(error.message, true);
