// The queue that saves every change in order.

import { call } from "./calling.js";

const RETRY_MS = 3000;

/**
 * A sheet is { id, key, revision, labels }. One request is under way at a time, and it names the
 * revision that it replaces, so the server can refuse to overwrite newer labels.
 */
export class Saver {
  #waiting = new Map(); // sheet -> { error, unanswered }
  #running = false;
  #timer;
  #onUpdate;

  constructor(onUpdate) {
    this.#onUpdate = onUpdate;
  }

  get busy() {
    return this.#waiting.size > 0;
  }

  /** The sheets whose last attempt failed, as { sheet, error, conflict }. */
  get failures() {
    return [...this.#waiting]
      .filter(([, job]) => job.error)
      .map(([sheet, { error }]) => ({ sheet, error, conflict: error.status === 409 }));
  }

  has(sheet) {
    return this.#waiting.has(sheet);
  }

  save(sheet) {
    if (!this.has(sheet)) this.#waiting.set(sheet, {});
    this.flush();
  }

  giveUp(sheet) {
    this.#waiting.delete(sheet);
    this.#onUpdate();
  }

  async flush() {
    this.#onUpdate();
    if (this.#running) return;
    this.#running = true;
    clearTimeout(this.#timer);
    // A Map's iterator also visits what is added meanwhile. One failure does not hold up the rest.
    for (const [sheet, job] of this.#waiting) {
      if (job.error?.status !== 409) await this.#send(sheet, job);
      this.#onUpdate();
    }
    this.#running = false;
    if (this.busy) this.#timer = setTimeout(() => this.flush(), RETRY_MS);
  }

  async #send(sheet, job) {
    let labels;
    do {
      // A request without an answer may have been stored. Repeating it tells its revision.
      labels = job.unanswered ?? sheet.labels;
      const change = { key: sheet.key, revision: sheet.revision, labels };
      try {
        sheet.revision = (await call("PUT", `/api/images/${sheet.id}`, change)).revision;
        job.error = job.unanswered = null;
      } catch (error) {
        job.error = error;
        job.unanswered = error.status ? null : labels;
        return;
      }
    } while (labels !== sheet.labels);
    this.#waiting.delete(sheet);
  }
}
