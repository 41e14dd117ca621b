// A picture that fits its pane, and that a labeller can zoom and drag. The person's outline keeps its width on screen.

const MOST_ZOOM = 12;
const CLICK_ZOOM = 3;
const DRAG_PX = 6;

/** How far down a box of this shape the face is: near the top of someone standing, and in the middle of a face's box. */
const faceDepth = (aspect) => Math.min(Math.max(aspect ** 3, 0.1), 0.5);

const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

export class Viewer {
  zoom = 1;
  #pane;
  #frame = document.createElement("div");
  #face = [0.5, 0.5];
  /** Whether the labeller has chosen a spot. Until then, zooming by key or button stays on the face. */
  #steered = false;
  #pointers = new Map();
  #click = null;

  constructor(pane) {
    this.#pane = pane;
    this.#frame.className = "frame";
    pane.append(this.#frame);
    new ResizeObserver(() => this.#keepColours()).observe(this.#frame);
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
    const aspect = image.naturalWidth / image.naturalHeight;
    this.#frame.style.setProperty("--aspect", aspect);
    const [left, top, right, bottom] = outline ?? [0, 0, 1, 1];
    const [width, height] = [right - left, bottom - top];
    this.#face = [left + width / 2, top + height * faceDepth((aspect * width) / height)];
    if (outline) {
      const box = this.#frame.appendChild(document.createElement("div"));
      box.className = "outline";
      box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    }
    this.#setZoom(1);
  }

  /** Zooms to the person's face, or about the middle of the pane once the labeller has chosen a spot. */
  zoomTo(zoom) {
    const chosen = this.#steered && this.#spotAt(...this.#middle());
    this.#setZoom(zoom);
    this.#bring(chosen || this.#face, ...this.#middle());
  }

  pan(x, y) {
    this.#steered ||= this.zoom > 1 && Boolean(x || y);
    this.#pane.scrollBy(x, y);
  }

  #setZoom(zoom) {
    this.zoom = Math.min(Math.max(zoom, 1), MOST_ZOOM);
    this.#steered &&= this.zoom > 1;
    this.#frame.style.setProperty("--zoom", this.zoom);
    this.#pane.classList.toggle("zoomed", this.zoom > 1);
    this.#keepColours();
  }

  /** A smooth enlargement would blend a face of a few pixels with its background, into tones that nobody has. */
  #keepColours() {
    const natural = this.#frame.querySelector("img")?.naturalWidth;
    this.#frame.classList.toggle("enlarged", this.#frame.offsetWidth * devicePixelRatio > natural);
  }

  #middle() {
    const pane = this.#pane.getBoundingClientRect();
    return [pane.left + pane.width / 2, pane.top + pane.height / 2];
  }

  /** The spot of the picture that is at this place on screen, as shares of its width and height. */
  #spotAt(x, y) {
    const frame = this.#frame.getBoundingClientRect();
    return [(x - frame.left) / frame.width, (y - frame.top) / frame.height];
  }

  #bring([across, down], x, y) {
    const frame = this.#frame.getBoundingClientRect();
    this.#pane.scrollBy(frame.left + across * frame.width - x, frame.top + down * frame.height - y);
  }

  /** Zooms about a place on screen. */
  #zoomAt(zoom, x, y) {
    const spot = this.#spotAt(x, y);
    this.#steered = true;
    this.#setZoom(zoom);
    this.#bring(spot, x, y);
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
