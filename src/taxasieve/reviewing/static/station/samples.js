// The station page's latest samples, and some images of the newest.

import { call, count, percent } from "../shared/page.js";
import { load } from "../shared/pictures.js";
import { imagesOf, make, part, utc } from "./parts.js";

/**
 * @typedef {object} Sample
 * @property {string} sample
 * @property {boolean} here Whether its images are in this results folder.
 * @property {number | null} time
 * @property {boolean} misdated
 * @property {number} size
 * @property {string | null} volume
 * @property {number | null} familiar
 * @property {string | null} note
 */

const MOSAIC = 30;
let mosaicOf = "";

/** @param {Sample} each */
function sampleRow({ sample, here, time, misdated, size, volume, familiar, note }) {
  const cells = [
    here ? make("a", { href: imagesOf(sample) }, sample) : sample,
    time == null ? "" : utc(time),
    count(size),
    volume ?? "",
    familiar == null ? "" : percent(familiar),
    [misdated && "its date seems wrong", note].filter(Boolean).join("; "),
  ].map((content) => make("td", {}, content));
  // A narrow screen has no room for the table's head.
  cells[2].dataset.unit = size === 1 ? "image" : "images";
  cells[4].dataset.unit = "familiar";
  return make("tr", {}, ...cells);
}

/** @param {Sample[]} latest */
export function showSamples(latest) {
  part("latest").replaceChildren(...latest.map(sampleRow));
}

/** @param {Sample[]} latest */
export async function showMosaic(latest) {
  const sample = latest.find((each) => each.here && each.size)?.sample ?? "";
  if (sample === mosaicOf) return;
  // This call also makes the server read what has come since it started.
  part("folder").textContent = (await call("start")).name;
  /** @type {{ items: { images: [string, number][], taxon: string }[] }} */
  const { items } = sample
    ? await call("page", { queue: "novel", sample, decided: true })
    : { items: [] };
  const shown = items
    .filter((_, at) => at % Math.ceil(items.length / MOSAIC) === 0)
    .map(({ images, taxon }) => ({ first: images[0], taxon, image: make("img", { alt: taxon }) }));
  part("mosaic").replaceChildren(
    ...shown.map(({ taxon, image }) =>
      make("a", { title: taxon, href: imagesOf(sample, taxon) }, image),
    ),
  );
  part("mosaic-of").textContent = sample && `From ${sample}, the least familiar first.`;
  await load(shown.map(({ first: [id, view], image }) => [id, view, image]));
  mosaicOf = sample;
}
