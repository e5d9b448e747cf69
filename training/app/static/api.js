// Requests to the server. Each failure becomes an Error whose message a user can read.

async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server does not answer. Start `repeats app` again: your earlier changes are saved.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `The server failed (${response.status}).`);
}

export const get = async (address) => (await request(address)).json();

export async function post(address, values = {}) {
  const body = values instanceof FormData ? values : JSON.stringify(values);
  return (await request(address, { method: "POST", body })).json();
}

/** Save a file without leaving the page, so that a failure can be shown on it. Gives the response's headers. */
export async function download(address, name) {
  const response = await request(address);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return response.headers;
}
