// The open document's form as it is edited. It is stored at each change, until it is confirmed.

import { notify } from "../dom.js";
import { slotsOf } from "./cells.js";

const prefixOf = (job) => `tokenloom.review.${job.id}.`;

export function keysWithDrafts(job) {
  const names = Object.keys({ ...localStorage, ...sessionStorage });
  return names
    .filter((name) => name.startsWith(prefixOf(job)))
    .map((name) => name.slice(prefixOf(job).length));
}

export class Draft {
  #name;
  #root;
  #clean;
  #stored;
  #run = null;
  past = [];
  future = [];

  constructor(job, record) {
    this.#name = prefixOf(job) + record.key;
    this.#root = job.root;
    this.#clean = JSON.stringify(record.form);
    // A tab's own draft comes before that of another tab.
    this.#stored = sessionStorage.getItem(this.#name) ?? localStorage.getItem(this.#name);
    if (this.#stored) this.past.push(this.#clean);
    const { form, revision } = this.#stored ? JSON.parse(this.#stored) : structuredClone(record);
    Object.assign(this, { record, form, revision });
  }

  get slots() {
    return slotsOf(this.#root, this.form);
  }

  get isChanged() {
    return JSON.stringify(this.form) !== this.#clean;
  }

  /** Changes of the same `run`, such as the letters typed into one field, are undone together. */
  change(work, run = null) {
    if (run === null || run !== this.#run) this.past.push(JSON.stringify(this.form));
    [this.#run, this.future] = [run, []];
    work();
    this.#store();
  }

  /** From `past` to `future` undoes, and the other way redoes. */
  step(from, to) {
    if (from.length === 0) return;
    to.push(JSON.stringify(this.form));
    [this.form, this.#run] = [JSON.parse(from.pop()), null];
    this.#store();
  }

  /** From now on, changes count from this record. */
  rebase(record) {
    Object.assign(this, { record, revision: record.revision });
    this.#clean = JSON.stringify(record.form);
    this.#store();
  }

  #store() {
    const text = this.isChanged ? JSON.stringify({ form: this.form, revision: this.revision }) : null;
    try {
      for (const area of [sessionStorage, localStorage]) {
        if (text) area.setItem(this.#name, text);
        else if (area.getItem(this.#name) === this.#stored) area.removeItem(this.#name);
      }
    } catch (error) {
      notify(`This browser cannot keep your draft, so confirm it before you leave: ${error.message}`);
    }
    this.#stored = text;
  }
}
