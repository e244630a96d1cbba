// @ts-nocheck
// What every part of the page needs: elements, and calls to the server.

export const $ = (id) => document.getElementById(id);

// Children are appended as text nodes, so a label can never become markup.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

export const count = (number) => Math.round(number).toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.floor(share * 100)}%`;

// A long name breaks after an underscore, if it has one.
export const breakable = (text) => text.split(/(?<=_)/).flatMap((piece) => [piece, element("wbr")]);

export function row(text, note, properties) {
  const parts = [element("span", {}, ...breakable(text)), element("small", {}, note)];
  return element("button", { className: "row", title: text, tabIndex: -1, ...properties }, ...parts);
}

export async function post(name, body = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(`api/${name}`, { ...request, body: JSON.stringify(body) }).catch(() => {
    const advice = "The server does not answer. If it has stopped, start `taxasieve review` again.";
    throw Object.assign(new Error(advice), { refused: false });
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  // Only a refusal shows that nothing was saved.
  const kind = { refused: response.status < 500, conflict: response.status === 409 };
  throw Object.assign(new Error(error ?? "The server failed. Its terminal says why."), kind);
}

export const call = async (name, body) => (await post(name, body)).json();

// Runs `work` one call at a time. Calls made in the meantime become a single further run.
export function coalesced(work) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}

export function remembered(storage, key, fallback) {
  return {
    get: () => JSON.parse(storage.getItem(key)) ?? fallback,
    set: (value) => storage.setItem(key, JSON.stringify(value)),
  };
}
