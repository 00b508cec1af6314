// Zooming and moving the drawings on a stage, by wheel, drag and pinch. Boxes are x1, y1, x2, y2.
class Viewport {
  constructor(stage, { onChange, onHover, onTap }) {
    Object.assign(this, { stage, onChange, onHover, onTap, x: 0, y: 0, scale: 1 });
    this.pointers = new Map();
    stage.addEventListener("pointerdown", (event) => this.press(event));
    stage.addEventListener("pointermove", (event) => this.move(event));
    stage.addEventListener("pointerup", (event) => this.release(event));
    stage.addEventListener("pointercancel", (event) => this.release(event));
    stage.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    new ResizeObserver(() => (this.moved ? this.apply() : this.fit())).observe(stage);
  }

  // Show all of `home`, now and whenever the stage is resized, until the user moves the view.
  fit() {
    this.show(this.home, 0.96);
    this.homeScale = this.scale;
    this.moved = false;
  }

  show([x1, y1, x2, y2], share) {
    const { width, height } = this.stage.getBoundingClientRect();
    this.scale = share * Math.min(width / (x2 - x1), height / (y2 - y1)) || 1;
    [this.x, this.y] = [(x1 + x2) / 2, (y1 + y2) / 2];
    this.apply();
  }

  // Zoom about a point of the screen, or about the middle.
  zoom(factor, at) {
    const scale = Math.max(Math.min(this.scale * factor, 400 * this.homeScale), this.homeScale / 4);
    const [dx, dy] = at ? this.fromMiddle(at) : [0, 0];
    const change = scale / this.scale - 1;
    this.scale = scale;
    this.pan(-dx * change, -dy * change);
  }

  holds(at) {
    const { width, height } = this.stage.getBoundingClientRect();
    const [dx, dy] = this.fromMiddle(at);
    return Math.abs(dx) <= width / 2 && Math.abs(dy) <= height / 2;
  }

  // Bring a point of the screen to the middle, if it is off the stage.
  reveal(at) {
    if (!this.holds(at)) this.pan(...this.fromMiddle(at).map((offset) => -offset));
  }

  fromMiddle({ x, y }) {
    const { left, top, width, height } = this.stage.getBoundingClientRect();
    return [x - left - width / 2, y - top - height / 2];
  }

  pan(dx, dy) {
    this.x -= dx / this.scale;
    this.y -= dy / this.scale;
    this.apply();
  }

  apply() {
    const bounds = this.stage.getBoundingClientRect();
    const [width, height] = [bounds.width / this.scale, bounds.height / this.scale];
    const box = [this.x - width / 2, this.y - height / 2, width, height].join(" ");
    for (const drawing of this.stage.children) drawing.setAttribute("viewBox", box);
    this.moved = true;
    this.onChange();
  }

  wheel(event) {
    event.preventDefault();
    // A pinch on a trackpad comes as small steps with the control key, and some wheels count lines.
    const speed = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002;
    this.zoom(Math.exp(-event.deltaY * speed), event);
  }

  press(event) {
    if (event.button) return;
    this.dragged = this.pointers.size > 0;
    this.pointers.set(event.pointerId, { x: event.x, y: event.y });
    this.stage.setPointerCapture(event.pointerId);
  }

  move(event) {
    const last = this.pointers.get(event.pointerId);
    if (!last) return this.onHover(event);
    const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    this.dragged ||= distance(event, last) > 6;
    if (!this.dragged) return;
    const other = [...this.pointers.values()].find((pointer) => pointer !== last);
    if (other) this.zoom(distance(event, other) / (distance(last, other) || 1), other);
    else this.pan(event.x - last.x, event.y - last.y);
    this.pointers.set(event.pointerId, { x: event.x, y: event.y });
  }

  release(event) {
    const pressed = this.pointers.delete(event.pointerId);
    if (pressed && !this.dragged && event.type === "pointerup") this.onTap(event);
  }
}
