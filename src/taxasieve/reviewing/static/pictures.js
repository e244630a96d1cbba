// Images at one common scale, so that sizes can be compared.

import { $, call, element } from "./page.js";

const SCALES = [0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5, 0.75, 1, 1.5, 2, 3, 4];
const LONGEST = 400;
const LONGEST_REFERENCE = 260;
const BATCH = 60;
let step = SCALES.indexOf(1);

function resize(image) {
  const [width, height, longest] = image.sizing;
  const scale = Math.min(SCALES[step], longest / Math.max(width, height));
  image.width = Math.max(1, Math.round(width * scale));
  image.height = Math.max(1, Math.round(height * scale));
  image.classList.toggle("shrunk", scale < SCALES[step]);
  return image;
}

export function picture(width, height, longest = LONGEST) {
  return resize(element("img", { sizing: [width, height, longest], draggable: false, alt: "" }));
}

export function zoom(steps) {
  step = Math.max(0, Math.min(SCALES.length - 1, step + steps));
  document.querySelectorAll("#grid img, #references img").forEach(resize);
  const pixels = [10, 20, 50, 100, 200, 500, 1000].find((length) => length * SCALES[step] >= 40);
  $("ruler").textContent = `${pixels} px`;
  $("ruler").style.width = `${pixels * SCALES[step]}px`;
}

export function fitScale(usualSide) {
  step = Math.max(0, SCALES.findLastIndex((scale) => scale * usualSide <= 96));
  zoom(0);
}

// Fills `images`, a list of [id, view, element], a batch at a time while they are still on show.
export async function load(images, full = false) {
  for (let start = 0; start < images.length && images[start][2].isConnected; start += BATCH) {
    const batch = images.slice(start, start + BATCH);
    const { pictures } = await call("pictures", { ids: batch.map(([id]) => id), full });
    for (const [id, view, image] of batch) {
      const found = pictures.find((each) => each.id === id && each.view === view);
      if (found?.url) image.src = found.url;
      else image.replaceWith(element("p", {}, `No image: ${found?.error ?? "reload the page"}`));
    }
  }
}

export function enlarge(item) {
  const longest = Math.max(...item.images.flatMap(([, , width, height]) => [width, height]));
  const room = (0.8 * innerHeight) / Math.sqrt(Math.min(item.images.length, 12));
  const scale = Math.min(6, room / longest);
  const images = item.images.map(([id, view, width]) => [id, view, element("img", { width: width * scale })]);
  const views = element("div", { className: "views" }, ...images.map((each) => each[2]));
  $("viewer").replaceChildren(element("h3", {}, item.specimen ?? item.id), views);
  $("viewer").showModal();
  return load(images, true);
}

const examples = new Map();
let wanted = "";

export async function showReferences(labels) {
  const key = JSON.stringify(labels);
  if (key === wanted) return;
  wanted = key;
  for (const label of labels) {
    if (!examples.has(label)) examples.set(label, (await call("references", { label })).references);
  }
  if (key !== wanted) return;
  const sections = labels.flatMap((label) => {
    const images = examples.get(label).map(({ url, width, height }) =>
      Object.assign(picture(width, height, LONGEST_REFERENCE), { src: url }));
    const views = element("div", { className: "views" }, ...images);
    return [element("h3", {}, label), images.length ? views : element("p", {}, "None in training.")];
  });
  const empty = labels.length ? null : element("p", {}, "They appear as you type a label.");
  $("references").replaceChildren(element("h2", {}, "Examples from training"), empty ?? "", ...sections);
}
