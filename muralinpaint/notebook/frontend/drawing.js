// Draws a pane: its frame, the gestures that the kernel has not answered yet, and the markers.

const STROKE_COLORS = { brush: "#e600a088", line: "#00e1ff", erase: "#ffffffaa" };
const MARKER_RADIUS = 9;

function drawFrame(context, { frame, view }, { show, split }) {
  const drawBitmap = (bitmap) => bitmap && context.drawImage(bitmap, ...frame.bounds);
  drawBitmap((show === "restored" && frame.after) || frame.before);
  if (show === "marks") [frame.marks, frame.colors].forEach(drawBitmap);
  if (show !== "compare" || !frame.after) return;
  const [width, height] = [view.width * view.scale, view.height * view.scale];
  const splitX = view.x + width * split;
  context.save();
  context.beginPath();
  context.rect(splitX, view.y, width, height);
  context.clip();
  drawBitmap(frame.after);
  context.fillStyle = "white";
  context.fillRect(splitX, view.y, 2 * view.scale, height);
  context.restore();
}

/** Strokes the current path in white on black, which is visible on any paint. */
function strokeWithContrast(context, pixelSize) {
  for (const [strokeStyle, width] of [["black", 3], ["white", 1.5]]) {
    Object.assign(context, { strokeStyle, lineWidth: width * pixelSize }).stroke();
  }
}

function drawGesture(context, { tool, points }, color, pixelSize) {
  const [[startX, startY], [endX, endY, width]] = [points[0], points.at(-1)];
  context.beginPath();
  if (tool === "outline") {
    if (points.length === 1) context.arc(startX, startY, 4 * pixelSize, 0, 2 * Math.PI);
    else context.rect(startX, startY, endX - startX, endY - startY);
    return strokeWithContrast(context, pixelSize);
  }
  for (const [x, y] of [points[0], ...points]) context.lineTo(x, y);
  if (tool === "lasso") {
    context.closePath();
    return strokeWithContrast(context, pixelSize);
  }
  const strokeStyle = tool === "color" ? color : STROKE_COLORS[tool];
  if (strokeStyle) Object.assign(context, { strokeStyle, lineWidth: Math.max(width, pixelSize) }).stroke();
}

/** Draws a labeled ring around a pixel, whose center is at integer coordinates. */
function drawMarker(context, [x, y], label, pixelSize) {
  context.save();
  context.translate(x + 0.5, y + 0.5);
  context.scale(pixelSize, pixelSize);
  context.beginPath();
  context.arc(0, 0, MARKER_RADIUS / 2, 0, 2 * Math.PI);
  strokeWithContrast(context, 1);
  Object.assign(context, { font: "bold 12px system-ui, sans-serif", strokeStyle: "black", fillStyle: "white", lineWidth: 3 });
  context.strokeText(label, MARKER_RADIUS, 4);
  context.fillText(label, MARKER_RADIUS, 4);
  context.restore();
}

/** `markers` is a list of [[x, y], label], and `cursorWidth` is the brush's width or undefined. */
export function drawPane(pane, { show, split, color, markers, cursorWidth }) {
  const { view, backdrop } = pane;
  const context = pane.canvas.getContext("2d");
  const pixelSize = view.scale * devicePixelRatio;
  context.reset();
  Object.assign(context, { imageSmoothingEnabled: view.scale > 0.5, lineCap: "round", lineJoin: "round" });
  context.scale(1 / view.scale, 1 / view.scale);
  context.translate(-view.x, -view.y);
  if (!pane.isReady) return;
  context.drawImage(backdrop.before, ...backdrop.bounds);
  drawFrame(context, pane, { show, split });
  for (const gesture of [...pane.pendingGestures, pane.gesture]) if (gesture) drawGesture(context, gesture, color, pixelSize);
  for (const [point, label] of markers) drawMarker(context, point, label, pixelSize);
  if (!cursorWidth) return;
  Object.assign(context, { strokeStyle: "white", lineWidth: view.scale, globalCompositeOperation: "difference" });
  context.beginPath();
  context.arc(...pane.toImagePoint(pane.hoverEvent), cursorWidth / 2, 0, 2 * Math.PI);
  context.stroke();
}
