// A picture that fits its pane, and that a labeller can zoom and drag. The person's outline keeps its width on screen.

const MOST_ZOOM = 12;
const CLICK_ZOOM = 3;
const DRAG_PX = 6;
/** A box's head is about this far down it. Zooming by key or button goes there. */
const HEAD = 0.12;

const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

export class Viewer {
  zoom = 1;
  #pane;
  #frame = document.createElement("div");
  #head = [0.5, HEAD];
  #pointers = new Map();
  #click = null;

  constructor(pane) {
    this.#pane = pane;
    this.#frame.className = "frame";
    pane.append(this.#frame);
    pane.addEventListener("pointerdown", (event) => this.#press(event));
    pane.addEventListener("pointermove", (event) => this.#move(event));
    for (const type of ["pointerup", "pointercancel"]) pane.addEventListener(type, (event) => this.#release(event));
    pane.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.#zoomAt(this.zoom * 2 ** (-event.deltaY / 300), event.clientX, event.clientY);
    });
  }

  /** `outline` is the person's left, top, right and bottom as shares of the picture, where the picture shows more. */
  show({ image, outline }) {
    this.#frame.replaceChildren(image);
    this.#frame.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
    const [left, top, right, bottom] = outline ?? [0, 0, 1, 1];
    this.#head = [(left + right) / 2, top + HEAD * (bottom - top)];
    if (outline) {
      const box = this.#frame.appendChild(document.createElement("div"));
      box.className = "outline";
      box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    }
    this.#setZoom(1);
  }

  /** Zooms about the middle of the pane, or from the whole picture to the person's head. */
  zoomTo(zoom) {
    const pane = this.#pane.getBoundingClientRect();
    const [x, y] = [pane.left + pane.width / 2, pane.top + pane.height / 2];
    this.#zoomAt(zoom, x, y, this.zoom === 1 ? this.#head : undefined);
  }

  pan(x, y) {
    this.#pane.scrollBy(x, y);
  }

  #setZoom(zoom) {
    this.zoom = Math.min(Math.max(zoom, 1), MOST_ZOOM);
    this.#frame.style.setProperty("--zoom", this.zoom);
    this.#pane.classList.toggle("zoomed", this.zoom > 1);
  }

  /** Zooms, and brings a spot of the picture to this place on screen: by default, the spot that is there now. */
  #zoomAt(zoom, x, y, spot) {
    const before = this.#frame.getBoundingClientRect();
    const [across, down] = spot ?? [(x - before.left) / before.width, (y - before.top) / before.height];
    this.#setZoom(zoom);
    const after = this.#frame.getBoundingClientRect();
    this.pan(after.left + across * after.width - x, after.top + down * after.height - y);
  }

  #press(event) {
    if (event.button) return;
    this.#pane.setPointerCapture(event.pointerId);
    this.#click = this.#pointers.size ? null : event;
    this.#pointers.set(event.pointerId, event);
  }

  #move(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last) return;
    this.#pointers.set(event.pointerId, event);
    if (this.#click && apart(event, this.#click) > DRAG_PX) this.#click = null;
    const other = [...this.#pointers.values()].find((pointer) => pointer !== event);
    if (!other) return this.pan(last.clientX - event.clientX, last.clientY - event.clientY);
    const spread = Math.max(apart(event, other), 1) / Math.max(apart(last, other), 1);
    this.#zoomAt(this.zoom * spread, other.clientX, other.clientY);
  }

  #release(event) {
    this.#pointers.delete(event.pointerId);
    if (this.#click && event.type === "pointerup") {
      this.#zoomAt(this.zoom > 1 ? 1 : CLICK_ZOOM, event.clientX, event.clientY);
    }
    this.#click = null;
  }
}
