// Starts the page. Each part hooks itself to its elements and to `state`.

import "./counting.js";
import "./fitting.js";
import "./header.js";
import "./keys.js";
import "./list.js";
import "./overlay.js";
import "./pointer.js";
import "./stage.js";
import "./uploads.js";
import { post } from "./api.js";
import { inTurn, reload } from "./session.js";
import { state } from "./state.js";

// The second click of a double click would press whatever has moved under the pointer since the first.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button:not(.repeatable)")) event.stopPropagation();
}, { capture: true });
addEventListener("beforeunload", (event) => state.saving && event.preventDefault());

inTurn(() => post("/project/refresh").then(() => reload(location.hash.slice(1))));
