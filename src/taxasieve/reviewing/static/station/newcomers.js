// The station page's groups of unfamiliar look-alikes.

import { call } from "../shared/page.js";
import { load } from "../shared/pictures.js";
import { make, part } from "./parts.js";

/** @typedef {{ group: number, story: string, typical: string[] }} NewGroup */

let shown = "";

/** @param {NewGroup[]} groups */
export async function showNewcomers(groups) {
  const key = JSON.stringify(groups);
  if (key === shown) return;
  /** @type {[string, number, HTMLElement][]} */
  const images = [];
  const items = groups.map(({ group, story, typical }) => {
    const href = `./#queue=new-${group}`;
    const own = typical.map((id) => {
      const image = make("img", { alt: "" });
      images.push([id, 0, image]);
      return make("a", { href }, image);
    });
    const title = make("a", { href }, `Group ${group}`);
    return make("li", {}, title, `: ${story}`, make("div", { className: "mosaic" }, ...own));
  });
  part("new-groups").replaceChildren(...items);
  part("newcomers").hidden = !groups.length;
  // The server must first read what has come since it started.
  if (groups.length) await call("start");
  await load(images);
  shown = key;
}
