// A canvas that pans and zooms over an image in the kernel. It holds only the frame that is in view.

const MIN_SCALE = 1 / 24;

export class Pane {
  /** (x, y) is the image's point at the canvas's corner; `scale` is image pixels per canvas pixel. */
  view = { x: 0, y: 0, scale: 1, width: 0, height: 0 };
  /** For each unanswered request, the gesture that it carries, if any. */
  pendingGestures = [];
  /** The gesture in progress, and the last pointer event over the canvas. */
  gesture;
  hoverEvent;
  /** The latest frame, and the fitted one that fills in around it during a pan. */
  frame;
  backdrop;
  #client = Math.random().toString(36);
  #imageSize;
  #isFitted = true;
  #isStale = false;
  #decoding = Promise.resolve();

  constructor(canvas, model, redraw) {
    Object.assign(this, { canvas, model, redraw, name: canvas.dataset.pane });
    this.observer = new ResizeObserver(() => this.#resize());
    this.observer.observe(canvas);
  }

  get isReady() {
    return this.backdrop !== undefined;
  }

  /** Converts a pointer event's position to [x, y] in the image's pixels. */
  toImagePoint({ clientX, clientY }) {
    const bounds = this.canvas.getBoundingClientRect();
    const scale = (this.view.scale * this.canvas.width) / bounds.width;
    return [this.view.x + (clientX - bounds.left) * scale, this.view.y + (clientY - bounds.top) * scale];
  }

  containsPoint([x, y]) {
    return x >= 0 && y >= 0 && x < this.#imageSize[0] && y < this.#imageSize[1];
  }

  /** Requests a frame. `fields` may name an action to run first, whose `gesture` is drawn meanwhile. */
  sendRequest(fields = {}, gesture = undefined) {
    this.pendingGestures.push(gesture);
    this.#isStale = false;
    this.model.send({ client: this.#client, pane: this.name, view: { ...this.view }, ...fields });
    this.redraw();
  }

  /** Requests a frame unless one is pending, so that a fast drag does not queue obsolete views. */
  refresh() {
    this.#isStale = true;
    if (this.pendingGestures.length || !this.view.width) this.redraw();
    else this.sendRequest();
  }

  /** Handles the kernel's replies in order, although decoding is asynchronous. */
  enqueueReply(reply, buffers) {
    this.#decoding = this.#decoding.then(() => this.#receiveReply(reply, buffers)).catch(console.error);
  }

  async #receiveReply({ client, hadAction, names, bounds, size }, buffers) {
    if (client !== this.#client) {
      if (hadAction && this.name === "image") this.refresh(); // another display of the same editor
      return;
    }
    const decoded = Promise.all(buffers.map((bytes) => createImageBitmap(new Blob([bytes]))));
    const bitmaps = await decoded.finally(() => this.pendingGestures.shift());
    if (!bitmaps.length) return this.redraw();
    if (!this.#imageSize) {
      this.#imageSize = size;
      return this.fit();
    }
    this.frame = { bounds, ...Object.fromEntries(names.map((name, index) => [name, bitmaps[index]])) };
    this.backdrop ??= this.frame;
    if (this.#isStale) this.refresh();
    else this.redraw();
  }

  #getFittedScale() {
    return Math.max(this.#imageSize[0] / this.view.width, this.#imageSize[1] / this.view.height);
  }

  #getCenter() {
    const { x, y, scale, width, height } = this.view;
    return [x + (width * scale) / 2, y + (height * scale) / 2];
  }

  #centerOn([x, y]) {
    const { scale, width, height } = this.view;
    Object.assign(this.view, { x: x - (width * scale) / 2, y: y - (height * scale) / 2 });
    this.refresh();
  }

  #resize() {
    const { canvas, view } = this;
    if (!canvas.clientWidth) return; // hidden, or scrolled out of a windowed notebook
    const center = this.#getCenter();
    view.width = canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    view.height = canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (this.#isFitted) this.fit();
    else this.#centerOn(center);
  }

  fit() {
    if (!this.#imageSize) return this.refresh(); // the first reply has the size
    this.#isFitted = true;
    this.view.scale = this.#getFittedScale();
    this.#centerOn(this.#imageSize.map((side) => side / 2));
  }

  /** Sets the scale, within limits, and keeps the image's point [x, y] where it is on screen. */
  zoom(requestedScale, [x, y] = this.#getCenter()) {
    if (!this.isReady) return;
    const { view } = this;
    const fittedScale = this.#getFittedScale();
    const scale = Math.min(Math.max(requestedScale, Math.min(MIN_SCALE, fittedScale)), Math.max(2 * fittedScale, 1));
    const fraction = 1 - scale / view.scale;
    view.scale = scale;
    this.pan((x - view.x) * fraction, (y - view.y) * fraction);
  }

  pan(dx, dy) {
    this.#isFitted = false;
    Object.assign(this.view, { x: this.view.x + dx, y: this.view.y + dy });
    this.refresh();
  }

  /** Returns the unrestored image's color at [x, y] as "#rrggbb", averaged over 3 x 3 frame pixels. */
  pickColor([x, y]) {
    const { before, bounds: [left, top, width] } = this.frame;
    const [column, row] = [x - left, y - top].map((offset) => Math.floor((offset * before.width) / width));
    const context = new OffscreenCanvas(3, 3).getContext("2d");
    context.drawImage(before, 1 - column, 1 - row);
    const { data } = context.getImageData(0, 0, 3, 3);
    const sums = [0, 0, 0, 0];
    data.forEach((value, index) => (sums[index % 4] += value));
    const channels = sums.slice(0, 3).map((sum) => Math.round((255 * sum) / sums[3]));
    return `#${channels.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
  }
}
