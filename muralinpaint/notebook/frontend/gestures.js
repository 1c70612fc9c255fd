// Converts a pane's pointer events to gestures: { tool, subtract, points: [[x, y, width], ...] }.

const LINE_WIDTH = 2; // in image pixels, as in the models' training data
const PEN_ERASER_BUTTON = 32;
const MIDDLE_BUTTON = 4;
const MAX_CLICK_DISTANCE = 5; // in CSS pixels

/** Returns the width of a tool's stroke in image pixels. */
export function getBrushWidth(pane, toolbar, tool, event) {
  if (tool === "line") return LINE_WIDTH;
  const pressure = event.pointerType === "pen" && event.pressure ? 0.25 + 1.5 * event.pressure : 1;
  return Math.max(1, toolbar.getInput("size").valueAsNumber * devicePixelRatio * pane.view.scale * pressure);
}

/** Handles panning and zooming, and passes every other completed gesture to `onGesture`. */
export function attachGestures(pane, toolbar, onGesture) {
  const { canvas } = pane;
  const { root } = toolbar;
  const makePoint = (tool, event) => [...pane.toImagePoint(event), getBrushWidth(pane, toolbar, tool, event)];
  let isSpaceHeld = false;

  root.addEventListener("keydown", (event) => {
    if (event.key !== " " || event.target !== root) return;
    isSpaceHeld = true;
    event.preventDefault();
    event.stopPropagation();
  });
  for (const type of ["keyup", "focusout"]) root.addEventListener(type, () => (isSpaceHeld = false));

  canvas.addEventListener("pointerdown", (event) => {
    if (pane.gesture || event.button === 2 || !pane.isReady) return;
    event.preventDefault();
    root.focus({ preventScroll: true });
    canvas.setPointerCapture(event.pointerId);
    // A finger pans, so that a palm resting beside a pen marks nothing.
    const isPan = isSpaceHeld || event.buttons & MIDDLE_BUTTON || event.pointerType === "touch";
    const isEraser = event.buttons & PEN_ERASER_BUTTON && pane.name === "image";
    const tool = isPan ? "pan" : isEraser ? "erase" : toolbar.tool;
    const subtract = event.shiftKey || toolbar.getInput("subtract").checked;
    pane.gesture = { tool, subtract, pointerId: event.pointerId, points: [makePoint(tool, event)] };
    pane.redraw();
  });

  canvas.addEventListener("pointermove", (event) => {
    pane.hoverEvent = event;
    if (pane.gesture?.pointerId !== event.pointerId) return pane.redraw();
    const { tool, points } = pane.gesture;
    const point = makePoint(tool, event);
    const [dx, dy] = [points[0][0] - point[0], points[0][1] - point[1]];
    if (tool === "pan") return pane.pan(dx, dy);
    if (tool === "outline") {
      const isBox = Math.min(Math.abs(dx), Math.abs(dy)) > MAX_CLICK_DISTANCE * devicePixelRatio * pane.view.scale;
      pane.gesture.points = isBox ? [points[0], point] : [points[0]];
    } else {
      // A pen reports faster than the screen refreshes. Only a secure context gets the extra events.
      const events = event.getCoalescedEvents?.() ?? [];
      points.push(...(events.length ? events.map((each) => makePoint(tool, each)) : [point]));
    }
    pane.redraw();
  });

  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, (event) => {
      const { gesture } = pane;
      if (gesture?.pointerId !== event.pointerId) return;
      pane.gesture = undefined;
      if (type === "pointerup" && gesture.tool !== "pan") onGesture(pane, gesture);
      pane.redraw();
    });
  }

  canvas.addEventListener("pointerleave", () => {
    pane.hoverEvent = undefined;
    pane.redraw();
  });

  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !root.contains(document.activeElement)) return; // the user is scrolling the page
    event.preventDefault();
    pane.zoom(pane.view.scale * 2 ** Math.max(-0.5, Math.min(0.5, event.deltaY / 200)), pane.toImagePoint(event));
  }, { passive: false });
}
