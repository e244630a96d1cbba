// A view is all that is needed to ask the server for a screen. It is kept in the page's address.

/**
 * @typedef {object} View
 * @property {string} queue A queue's name, or "groups", "map", "group", "grow" or "like".
 * @property {string | null} [taxon]
 * @property {string | null} [sample]
 * @property {boolean} [decided] Whether a queue also shows what is decided.
 * @property {number | null} [group] A view "group" without one stands for the next group.
 * @property {number[]} [only] The groups to show, after a split.
 * @property {string[]} [ids] A search's examples.
 * @property {string | null} [label] What a search looks for.
 * @property {string} [key] The lasting key of the class that `taxon` or `label` names.
 * @property {number} [revision] That of the classes under which that name was read or typed.
 * @property {number[]} [starts] This page's place in the queue, after those of the pages before it.
 */

/**
 * The station links to one taxon in one sample. Its reader wants the images behind a count.
 * @param {View} view
 */
const showsDecidedUnasked = ({ queue, taxon, sample }) =>
  queue === "all" && taxon != null && sample != null;

/** @param {View} view */
export function addressOf(view) {
  const { queue, taxon, sample, group, label, ids = [], only = [], decided = false } = view;
  const address = new URLSearchParams();
  for (const [name, value] of Object.entries({ queue, taxon, sample, group, label })) {
    if (value != null) address.set(name, String(value));
  }
  for (const id of ids) address.append("id", id);
  for (const each of only) address.append("only", String(each));
  if (decided !== showsDecidedUnasked(view)) address.set("decided", decided ? "yes" : "no");
  return `#${address}`;
}

/** @param {View} view */
export function keepInAddress(view) {
  history.replaceState({ key: view.key }, "", addressOf(view));
}

/** @returns {View} */
export function viewInAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const view = {
    queue: address.get("queue") ?? "",
    taxon: address.get("taxon"),
    sample: address.get("sample"),
    group: address.has("group") ? Number(address.get("group")) : null,
    label: address.get("label"),
    ids: address.getAll("id"),
    only: address.getAll("only").map(Number),
    key: history.state?.key,
  };
  const decided = address.get("decided");
  return { ...view, decided: decided ? decided === "yes" : showsDecidedUnasked(view) };
}
