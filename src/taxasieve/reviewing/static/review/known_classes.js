// The classes as the server last gave them. Whatever the page remembers of a class, it remembers
// by the class's key, and looks its name up here.

/** @import { View } from "./address.js" */

/**
 * @typedef {object} ClassList
 * @property {number} class_revision Grows with each change of a class, and each undo of one.
 * @property {{name: string, key: string}[]} classes
 * @property {Record<string, string | null>} keys Today's name for each key; null if dropped.
 */

export class KnownClasses {
  /** @param {ClassList} list */
  constructor({ class_revision, classes, keys }) {
    this.revision = class_revision;
    this.names = classes.map(({ name }) => name);
    this.keyOf = new Map(classes.map(({ name, key }) => [name, key]));
    this.nameOf = new Map(Object.entries(keys));
  }

  /**
   * The view with its class under today's name.
   * @param {View} view
   * @returns {View}
   */
  today(view) {
    const field = view.queue === "like" ? "label" : "taxon";
    const key = view.key ?? this.keyOf.get(view[field] ?? "");
    const name = key == null ? undefined : this.nameOf.get(key);
    if (name === undefined) return { revision: this.revision, ...view };
    return { ...view, [field]: name, key: name == null ? undefined : key, revision: this.revision };
  }
}
