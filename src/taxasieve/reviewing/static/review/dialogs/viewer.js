// @ts-nocheck
// One individual on the whole screen, with zoom and a scale bar.

import { $, element } from "../../shared/page.js";
import { drawRuler, load } from "../../shared/pictures.js";

const STEP = 1.4;
const MOST = 40;
let shown = null;

// The point at (x, y) of the window stays where it is.
export function zoomViewer(steps, x = innerWidth / 2, y = innerHeight / 2) {
  const { item, images, fit, scale: before } = shown;
  const pane = $("viewer-images");
  const first = () => pane.firstChild.getBoundingClientRect();
  const from = first();
  shown.scale = Math.max(fit / 2, Math.min(MOST, before * STEP ** steps));
  images.forEach(([, , image], at) => {
    const [, , width, height] = item.images[at];
    Object.assign(image, { width: width * shown.scale, height: height * shown.scale });
  });
  const [to, growth] = [first(), shown.scale / before];
  if (steps) pane.scrollBy(to.left + (x - from.left) * growth - x, to.top + (y - from.top) * growth - y);
  drawRuler($("viewer-ruler"), shown.scale, item.pixel_um, 100);
}

export function enlarge(item) {
  const pane = $("viewer-images");
  const images = item.images.map(([id, view]) => [id, view, element("img", { draggable: false, alt: "" })]);
  $("viewer-name").textContent = [item.specimen ?? item.id, item.state.label ?? item.taxon].filter(Boolean).join(" · ");
  pane.replaceChildren(...images.map((each) => each[2]));
  $("viewer").showModal();
  const across = Math.ceil(Math.sqrt(Math.min(images.length, 12)));
  const rooms = item.images.map(([, , width, height]) => Math.min((pane.clientWidth - 8) / width, (pane.clientHeight - 8) / height));
  const fit = Math.min(MOST / 4, Math.min(...rooms) / across);
  shown = { item, images, fit, scale: fit };
  zoomViewer(0);
  return load(images, { full: true, wanted: () => $("viewer").open });
}

$("viewer-images").addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomViewer(-Math.sign(event.deltaY) / 2, event.clientX, event.clientY);
}, { passive: false });
$("viewer-images").onpointermove = (event) => event.buttons && event.currentTarget.scrollBy(-event.movementX, -event.movementY);
$("viewer-in").onclick = () => zoomViewer(1);
$("viewer-out").onclick = () => zoomViewer(-1);
