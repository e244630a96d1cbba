// @ts-nocheck
// Images at one common scale, so that sizes can be compared.

import { $, call, element } from "./page.js";

const SCALES = [0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5, 0.75, 1, 1.5, 2, 3, 4];
const LONGEST = 400;
const LONGEST_REFERENCE = 260;
const BATCH = 60;
let step = SCALES.indexOf(1);
let shownUm = null;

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

// A round length that is at least `least` screen pixels long, in micrometres if the scale is known.
export function drawRuler(node, scale, pixelUm, least = 50) {
  const each = scale / (pixelUm ?? 1);
  const power = 10 ** Math.floor(Math.log10(least / each));
  const length = +([1, 2, 5, 10].find((times) => times * power * each >= least) * power).toPrecision(1);
  node.textContent = !pixelUm ? `${length} px` : length < 1000 ? `${length} µm` : `${length / 1000} mm`;
  node.style.width = `${length * each}px`;
}

export function zoom(steps) {
  step = Math.max(0, Math.min(SCALES.length - 1, step + steps));
  document.querySelectorAll("#grid .views img, #references img").forEach(resize);
  showScale(shownUm);
}

export function showScale(pixelUm) {
  drawRuler($("ruler"), SCALES[step], (shownUm = pixelUm));
}

export function fitScale(usualSide) {
  step = Math.max(0, SCALES.findLastIndex((scale) => scale * usualSide <= 96));
  zoom(0);
}

// Fills `images`, a list of [id, view, element], a batch at a time while `wanted` says so.
export async function load(images, { full = false, wanted = () => true, onBatch } = {}) {
  for (let start = 0; start < images.length && wanted(); start += BATCH) {
    const batch = images.slice(start, start + BATCH);
    const { pictures } = await call("pictures", { ids: batch.map(([id]) => id), full });
    for (const [id, view, image] of batch) {
      const found = pictures.find((each) => each.id === id && each.view === view);
      if (found?.url) image.src = found.url;
      else image.replaceWith(element("p", {}, `No image: ${found?.error ?? "reload the page"}`));
    }
    onBatch?.();
  }
}

let examples = new Map();
let wanted = "";
let classRevision = null;

// After a change of classes, a name may have other examples.
export function useClasses(revision) {
  if (revision === classRevision) return;
  [classRevision, wanted, examples] = [revision, "", new Map()];
}

export async function showReferences(labels) {
  const key = JSON.stringify(labels);
  if (key === wanted) return;
  wanted = key;
  const known = examples;
  for (const label of labels) {
    if (!known.get(label)?.references.length) known.set(label, await call("references", { label }));
  }
  if (key !== wanted || known !== examples) return;
  const sections = labels.flatMap((label) => {
    const { references, decided } = examples.get(label);
    const images = (decided ?? references).map(({ url, width, height }) =>
      Object.assign(picture(width, height, LONGEST_REFERENCE), { src: url }));
    const views = element("div", { className: "views" }, ...images);
    const source = decided && element("p", {}, images.length ? "Your latest labels:" : "None yet.");
    return [element("h3", {}, label), source ?? "", views];
  });
  const empty = labels.length ? null : element("p", {}, "They appear as you type a label.");
  $("references").replaceChildren(element("h2", {}, "Examples"), empty ?? "", ...sections);
}
