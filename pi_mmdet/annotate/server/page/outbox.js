// The requests that the server has not confirmed, and what the labeller is told about them.

import { Refusal, call } from "./api.js";

const NOT_SAVED = {
  taken: "someone else took your place while you were away.",
  already_voted: "you had already answered in another window.",
  nothing_to_undo: "that answer had not been saved. Undo again for the one before.",
  refused: "the tasks have changed. Reload this page.",
};

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Such as "3 answers and 1 undo", or "" if these requests change no vote. */
function changes(requests) {
  const count = (path) => requests.filter((request) => request.path === path).length;
  const kinds = Object.entries({ answer: count("vote"), undo: count("undo") }).filter(([, number]) => number);
  return kinds.map(([noun, number]) => counted(number, noun)).join(" and ");
}

/** Sends requests one at a time and in order. */
export class Outbox {
  requests = [];
  #handlers;
  #stalled = false;
  #confirmation = "";
  /** What went wrong since the labeller's last action, which a later success must not hide. */
  #failed = [];
  #notice = "";

  /** `skip` gives the items that cannot be shown, `onTurn` takes each reply, and `onLockOut` takes what was lost. */
  constructor(handlers) {
    this.#handlers = handlers;
  }

  get unsaved() {
    return changes(this.requests);
  }

  items(path) {
    return this.requests.filter((request) => request.path === path).map((request) => request.item);
  }

  /** The status line. It says "Saved" only while nothing is waiting. */
  get status() {
    const problems = Object.entries(NOT_SAVED).map(([outcome, reason]) => {
      const lost = changes(this.#failed.filter((request) => request.outcome === outcome));
      return lost && (outcome === "nothing_to_undo" ? `Nothing to undo: ${reason}` : `${lost} not saved: ${reason}`);
    });
    problems.push(this.#notice);
    if (this.#stalled) problems.push(`${this.unsaved && `Not saved yet: ${this.unsaved}. `}No response; still trying…`);
    const trouble = problems.filter(Boolean).join(" ");
    return { text: trouble || (this.unsaved ? "Saving…" : this.#confirmation), trouble: Boolean(trouble) };
  }

  async send(request) {
    if (request.path !== "turn") [this.#failed, this.#notice] = [[], ""];
    if (this.requests.push(request) > 1) return;
    while (this.requests.length) {
      const [first] = this.requests;
      const body = { item: first.item, answer: first.answer, skip: this.#handlers.skip() };
      let turn;
      try {
        turn = await call(first.path, body, (gaveUp) => {
          this.#stalled = true;
          first.repeated ||= gaveUp;
          this.#handlers.onChange();
        });
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        if (error.status === 401) return this.#handlers.onLockOut(this.#abandon());
      }
      this.requests.shift();
      this.#stalled = false;
      first.outcome = turn?.outcome ?? "refused";
      if (first.outcome !== "saved") this.#failed.push(first);
      if (first.confirmation) this.#confirmation = first.outcome === "saved" ? first.confirmation : "";
      this.#notice = first.notice ?? this.#notice;
      if (turn) this.#handlers.onTurn(turn, first);
      this.#handlers.onChange();
    }
  }

  /** Drops every request, and returns a sentence about those that changed a vote. */
  #abandon() {
    const [first] = this.requests;
    const lost = changes([...this.#failed, ...this.requests.splice(0)]);
    // The server may have saved an earlier attempt whose reply never came.
    const doubt = first.repeated && first.path !== "turn" ? " One may have arrived before the connection failed." : "";
    return lost && `Not saved: your last ${lost}.${doubt}`;
  }
}
