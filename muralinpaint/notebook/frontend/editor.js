// The widget's entry point. It connects the toolbar and the panes to the kernel.

import { drawPane } from "./drawing.js";
import { attachGestures, getBrushWidth } from "./gestures.js";
import { Pane } from "./pane.js";
import { Toolbar } from "./toolbar.js";

const MAX_PAIR_DISTANCE = 14; // in CSS pixels, from a click to the point that it removes

function render({ model, el }) {
  const root = Object.assign(document.createElement("div"), { className: "mural-editor", tabIndex: 0 });
  root.dataset.lmSuppressShortcuts = "true"; // otherwise JupyterLab handles Ctrl+Z
  el.append(root);
  const toolbar = new Toolbar(root, model.get("setup"));
  const panes = [...root.querySelectorAll("canvas")].map((canvas) => new Pane(canvas, model, redraw));
  const [imagePane] = panes;
  let partialPair = []; // the points of the next pair, by pane

  function getMarkers(paneIndex) {
    const { paintPoints, pointPairs } = model.get("document");
    if (toolbar.tool !== "pair") return root.dataset.show === "marks" ? paintPoints.map((point) => [point, "paint"]) : [];
    const points = pointPairs.map((pair) => pair[paneIndex]);
    if (partialPair[paneIndex]) points.push(partialPair[paneIndex].map((coordinate) => coordinate - 0.5));
    return points.map((point, index) => [point, `${index + 1}`]);
  }

  function redraw() {
    for (const [index, pane] of panes.entries()) {
      const hasCursor = pane.hoverEvent && ["brush", "erase", "color"].includes(toolbar.tool);
      drawPane(pane, {
        show: root.dataset.show,
        split: toolbar.getInput("split").valueAsNumber / 100,
        color: toolbar.getInput("color").value,
        markers: getMarkers(index),
        cursorWidth: hasCursor ? getBrushWidth(pane, toolbar, toolbar.tool, pane.hoverEvent) : undefined,
      });
      if (pane.isReady) pane.canvas.dataset.view = JSON.stringify(pane.view);
    }
    root.dataset.busy = panes.some((pane) => pane.pendingGestures.length > 0);
  }

  function sendAction(action, fields = {}, gesture = undefined) {
    imagePane.sendRequest({ action, ...toolbar.getSettings(), ...fields }, gesture);
  }

  function editPairs(pane, [x, y], subtract) {
    const paneIndex = panes.indexOf(pane);
    if (subtract) {
      partialPair = [];
      const distances = model.get("document").pointPairs.map((pair) => Math.hypot(pair[paneIndex][0] - x, pair[paneIndex][1] - y));
      const index = distances.indexOf(Math.min(...distances));
      if (distances[index] < 1 + MAX_PAIR_DISTANCE * devicePixelRatio * pane.view.scale) sendAction("unpair", { index });
    } else if (pane.containsPoint([x, y])) {
      partialPair[paneIndex] = [x, y];
      if (partialPair[0] && partialPair[1]) sendAction("pair", { points: partialPair.splice(0) });
    }
  }

  function handleGesture(pane, gesture) {
    const { tool, points, subtract } = gesture;
    if (tool === "pair") editPairs(pane, points.at(-1), subtract);
    else if (tool !== "color" || !subtract) sendAction(tool, { points, subtract }, gesture);
    else if (pane.containsPoint(points[0])) {
      toolbar.getInput("color").value = pane.pickColor(points[0]);
      toolbar.showValues();
    }
  }

  function runCommand(command) {
    const zoomCommands = {
      zoomIn: (pane) => pane.zoom(pane.view.scale / 2),
      zoomOut: (pane) => pane.zoom(pane.view.scale * 2),
      actualSize: (pane) => pane.zoom(1),
      fit: (pane) => pane.fit(),
    };
    if (command in zoomCommands) return panes.filter((pane) => !pane.canvas.hidden).forEach(zoomCommands[command]);
    if (command === "restore") toolbar.setMode("show", "compare");
    if (command === "find") toolbar.setMode("show", "marks");
    sendAction(command);
  }

  for (const pane of panes) attachGestures(pane, toolbar, handleGesture);
  root.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    const { tool, show, command } = target.dataset;
    if (command) runCommand(command);
    else toolbar.setMode(tool ? "tool" : "show", tool ?? show);
    redraw();
  });
  root.addEventListener("keydown", (event) => {
    const command = { z: event.shiftKey ? "redo" : "undo", y: "redo" }[event.key.toLowerCase()];
    if (!command || !(event.ctrlKey || event.metaKey) || event.target.type === "text") return;
    event.preventDefault();
    event.stopPropagation();
    runCommand(command);
  });
  toolbar.getInput("split").addEventListener("input", redraw);
  toolbar.getInput("live").addEventListener("change", ({ target }) => {
    model.set("live", target.checked);
    model.save_changes();
  });

  function showModel() {
    toolbar.showModel(model);
    redraw();
  }
  const listeners = Object.entries({
    "change:status": showModel,
    "change:live": showModel,
    "change:document": showModel,
    "msg:custom": (reply, buffers) => panes.forEach((pane) => pane.enqueueReply(reply, buffers)),
  });
  for (const [name, listener] of listeners) model.on(name, listener);
  showModel();

  return () => {
    for (const pane of panes) pane.observer.disconnect();
    for (const [name, listener] of listeners) model.off(name, listener);
  };
}

export default { render };
