// Sends this tab's steps to the server in the order made, and keeps what the tab can undo.

import { sayStatus, sayUnsaved } from "../shared/notices.js";
import { call, plural, remembered } from "../shared/page.js";

/** @import { View } from "./address.js" */

/**
 * What undoing a step needs: its name, and the view and the images to go back to.
 * @typedef {{step: string, what: string, view: View, ids: string[]}} Taken
 * @typedef {Error & {refused?: boolean, conflict?: boolean}} Failure
 */

const UNDO_DEPTH = 200;

/**
 * The server saves a step once, however often it comes, so an unanswered one is sent again.
 * @param {string} name
 * @param {object} body
 */
async function callTwice(name, body) {
  try {
    return await call(name, body);
  } catch (error) {
    if (/** @type {Failure} */ (error).refused) throw error;
    // A refusal of the second try does not show that the first was not saved.
    return call(name, body).catch(() => Promise.reject(error));
  }
}

export class Steps {
  waiting = 0;
  #chain = Promise.resolve();
  #failures = 0;
  #taken;

  /** @param {string} folder */
  constructor(folder) {
    this.#taken = remembered(sessionStorage, `steps ${folder}`, []);
    addEventListener("beforeunload", (event) => this.waiting && event.preventDefault());
  }

  get canUndo() {
    return this.#taken.get().length > 0;
  }

  settled() {
    return this.#chain;
  }

  /**
   * Runs `work` after all that is waiting, and then `after`, with whether it succeeded. After a
   * failure the steps behind it are dropped: they were made without seeing its message.
   * @param {string} what
   * @param {() => Promise<void>} work
   * @param {(succeeded: boolean) => void} after
   */
  enqueue(what, work, after) {
    const failures = this.#failures;
    this.waiting += 1;
    this.#chain = this.#chain.then(async () => {
      if (failures === this.#failures) await work().catch((error) => this.#fail(what, error));
      this.waiting -= 1;
      after(failures === this.#failures);
    });
  }

  /**
   * @param {string} what
   * @param {Failure} error
   */
  #fail(what, error) {
    this.#failures += 1;
    const outcome = error.refused
      ? `Not done: ${what}. ${error.message}`
      : `No answer to: ${what}. It was saved whole or not at all. Once the server answers, reload to see which, or press Z to take it back.`;
    const behind = this.waiting - 1;
    sayStatus("");
    sayUnsaved(
      behind ? `${outcome} Not saved either: ${plural(behind, "step")} after it.` : outcome,
    );
  }

  /**
   * The step can be undone from before it is sent, since it may be saved and never answered.
   * @param {string} name The call.
   * @param {object} body
   * @param {Omit<Taken, "step">} wayBack
   */
  async send(name, body, wayBack) {
    const step = crypto.randomUUID();
    const before = this.#taken.get();
    this.#taken.set([...before, { step, ...wayBack }].slice(-UNDO_DEPTH));
    try {
      return await callTwice(name, { ...body, step });
    } catch (error) {
      if (/** @type {Failure} */ (error).refused) this.#taken.set(before);
      throw error;
    }
  }

  /**
   * Takes back the latest step, and gives it with the server's answer; or null if there is none.
   * @param {string} who
   */
  async undo(who) {
    /** @type {Taken[]} */
    const taken = [...this.#taken.get()];
    const latest = taken.pop();
    if (!latest) return null;
    try {
      const answer = await callTwice("undo_step", { step: latest.step, ids: latest.ids, who });
      this.#taken.set(taken);
      return { ...latest, answer };
    } catch (error) {
      // A step that another tab has built on would block those before it for ever.
      if (/** @type {Failure} */ (error).conflict) this.#taken.set(taken);
      throw error;
    }
  }
}
