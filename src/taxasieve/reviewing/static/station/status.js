// The station page's words: the alerts that stand, what was sent, and the instrument's health.

import { imagesOf, make, part, utc } from "./parts.js";

/**
 * @typedef {object} Alert
 * @property {string} kind
 * @property {string | null} taxon
 * @property {string | null} site
 * @property {string | null} sample
 * @property {string | null} link
 * @property {string} time
 * @property {string} title
 * @property {string} body Its title, some lines, and its link.
 * @property {string} [state]
 *
 * @typedef {Alert & { since: string }} Standing
 * @typedef {Alert & { undelivered: { to: string, reason: string, given_up: boolean }[] }} Message
 *
 * @typedef {object} Status
 * @property {{ tone: string, text: string }} headline
 * @property {Standing[]} standing The likeliest first.
 * @property {Message[]} messages The latest first.
 * @property {Record<string, { well: boolean | null, sentences: string[] }>} instrument By series.
 * @property {{ time: number, problems: string[] } | null} looked
 * @property {boolean} stale
 */

const MOST_UNDELIVERED = 5;

/** @param {{ tone: string, text: string }} headline */
export function showHeadline({ tone, text }) {
  Object.assign(part("state"), { className: tone, textContent: text });
  document.title = `${text} · taxasieve station`;
}

/** @param {Alert} alert */
function titled({ title, sample, taxon }) {
  return sample ? make("a", { href: imagesOf(sample, taxon) }, title) : title;
}

/** @param {Standing} alert */
function standingItem(alert) {
  const lines = alert.body.split("\n").filter((line, at) => at > 0 && line !== alert.link);
  return make(
    "li",
    { className: alert.state === "possibly above" ? "caution" : "alarm" },
    make("b", {}, alert.state),
    " ",
    titled(alert),
    make("p", {}, `${lines.join(" ")} On since ${utc(alert.since)} UTC.`),
  );
}

/** @param {Message} message */
function undeliveredItem(message) {
  const reasons = message.undelivered.map(({ to, reason, given_up }) =>
    make("p", {}, `To ${to}: ${reason} ${given_up ? "Given up." : "It will be tried again."}`),
  );
  const flag = make("b", {}, "Not delivered");
  return make("li", { className: "alarm" }, flag, " ", titled(message), ...reasons);
}

/** @param {Message[]} messages */
function showMessages(messages) {
  const lacking = messages.filter((message) => message.undelivered.length);
  const more = lacking.length - MOST_UNDELIVERED;
  part("undelivered").replaceChildren(
    ...lacking.slice(0, MOST_UNDELIVERED).map(undeliveredItem),
    ...(more > 0 ? [make("li", {}, `${more} earlier ones are marked among the messages.`)] : []),
  );
  part("sent").hidden = !messages.length;
  part("messages").replaceChildren(
    ...messages.map((message) =>
      message.undelivered.length
        ? undeliveredItem(message)
        : make("li", { title: message.body }, `${utc(message.time)} `, titled(message)),
    ),
  );
}

/** @param {Status} status */
function showInstrument({ instrument, stale }) {
  const items = Object.entries(instrument).map(([name, { well, sentences }]) => {
    const answer = well === null ? "Perhaps" : well ? "Yes" : "No";
    const verdict = stale ? "Not known now" : answer;
    return make(
      "li",
      { className: well && !stale ? "clear" : "caution" },
      make("b", {}, name ? `${name}: ${verdict.toLowerCase()}` : verdict),
      make("p", {}, stale && "At the last look: ", sentences.join(" ")),
    );
  });
  part("instrument").replaceChildren(...items);
}

/** @param {Status} status */
export function showStatus(status) {
  const { looked, stale, standing } = status;
  showHeadline(status.headline);
  const problems = looked?.problems ?? [];
  const sentences = [
    looked ? `The input was last looked at ${utc(looked.time)} UTC.` : "",
    stale ? "If taxasieve watch is not running, all of this is out of date." : "",
    ...problems,
  ];
  part("looked").textContent = sentences.filter(Boolean).join(" ");
  part("looked").className = stale || problems.length ? "caution" : "";
  part("standing").replaceChildren(...standing.filter(({ state }) => state).map(standingItem));
  showMessages(status.messages);
  showInstrument(status);
}
