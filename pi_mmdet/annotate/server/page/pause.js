// One look gives one answer. After the screen changes, a press counts only if it begins after a short pause.

/** The usual limit of a double click. */
const PAUSE_MS = 500;

export class Pause {
  over = false;
  /** Whether the latest press began during the pause. Its click comes later, when it is let go. */
  #pressedEarly = false;
  #frame;
  #timer;
  #onChange;

  constructor(onChange = () => {}) {
    this.#onChange = onChange;
    const press = (event) => {
      if (!event.repeat) this.#pressedEarly = !this.over;
    };
    for (const type of ["pointerdown", "keydown"]) addEventListener(type, press, true);
  }

  /** Counts from the next frame, and a hidden tab draws none. */
  start() {
    this.#set(false);
    this.#frame = requestAnimationFrame(() => (this.#timer = setTimeout(() => this.end(), PAUSE_MS)));
  }

  end() {
    this.#set(true);
  }

  /** Whether this click counts. One that comes too soon prolongs the pause, so a burst of any length counts once. */
  allowsClick() {
    const allowed = this.over && !this.#pressedEarly;
    this.#pressedEarly = false;
    if (!this.over) this.start();
    return allowed;
  }

  #set(over) {
    cancelAnimationFrame(this.#frame);
    clearTimeout(this.#timer);
    this.over = over;
    this.#onChange();
  }
}
