// The editor's controls: their markup, and the values that they hold.

const TOOLS = {
  brush: ["Brush", "Drag over damage."],
  outline: ["Outline", "Click a loss or drag a box around it. Shift-click paint."],
  lasso: ["Lasso", "Drag around damage. Shift subtracts."],
  select: ["Select", "Click a patch of one color. Shift subtracts."],
  line: ["Line", "Draw a line that was lost."],
  color: ["Color", "Dab a lost color. Shift-click picks a color."],
  pair: ["Pairs", "Click one feature in each pane. Shift-click removes a pair."],
  erase: ["Erase", "Drag over marks, lines and colors."],
  pan: ["Pan", "In any tool, drag with the middle button or with space held."],
};

function makeSlider(name, label, attributes) {
  return `${label} <input name="${name}" type="range" aria-label="${label}" ${attributes}> <span data-readout="${name}"></span>`;
}

function makeLayout() {
  const buttons = Object.entries(TOOLS).map(([tool, [label, hint]]) => `<button data-tool="${tool}" title="${hint}">${label}</button>`);
  return `
  <div class="bar">
    <span>${buttons.join("")}</span>
    <span>
      <button data-command="undo" title="Ctrl+Z">Undo</button>
      <button data-command="redo" title="Ctrl+Shift+Z or Ctrl+Y">Redo</button>
    </span>
    <span class="end">
      <button data-command="find" title="Mark the losses in view that resemble your marks">Find more</button>
      <label>${makeSlider("sensitivity", "Sensitivity", 'min="0" max="1" step="0.05" value="0.5"')}</label>
    </span>
  </div>
  <div class="bar options">
    <label data-for="brush erase color">${makeSlider("size", "Size", 'min="2" max="100" value="18"')}</label>
    <label data-for="select">${makeSlider("tolerance", "Tolerance", 'min="1" max="25" step="0.5" value="5"')}</label>
    <label data-for="color"><input name="color" type="color" value="#96422e" aria-label="Dab color"> <span data-readout="color"></span></label>
    <label data-for="outline lasso select pair"><input name="subtract" type="checkbox"> Subtract</label>
    <span class="hint"></span>
  </div>
  <div class="panes">
    <canvas data-pane="image"></canvas>
    <canvas data-pane="reference" data-for="pair"></canvas>
  </div>
  <input class="split" name="split" type="range" value="50" step="0.1" aria-label="Divider between before and after">
  <div class="bar">
    <span>
      <button data-show="marks">Marks</button>
      <button data-show="restored">Restored</button>
      <button data-show="compare">Compare</button>
      <span class="split" data-readout="split"></span>
    </span>
    <span>
      <button data-command="zoomOut" aria-label="Zoom out">&minus;</button>
      <button data-command="zoomIn" aria-label="Zoom in">+</button>
      <button data-command="fit">Fit</button>
      <button data-command="actualSize">1:1</button>
    </span>
    <label><input name="live" type="checkbox"> Live</label>
    <button data-command="restore">Restore</button>
    <span class="end">
      <input name="path" type="text" aria-label="File name" spellcheck="false">
      <label><input name="report" type="checkbox"> Report</label>
      <button data-command="save">Save</button>
    </span>
  </div>
  <div role="status"></div>`;
}

export class Toolbar {
  constructor(root, { unsupportedTools, fileName }) {
    this.root = root;
    root.innerHTML = makeLayout();
    for (const tool of unsupportedTools) root.querySelector(`button[data-tool="${tool}"]`).hidden = true;
    this.getInput("path").value = fileName;
    root.addEventListener("input", () => this.showValues());
    this.setMode("tool", "brush");
    this.setMode("show", "marks");
    this.showValues();
  }

  get tool() {
    return this.root.dataset.tool;
  }

  getInput(name) {
    return this.root.querySelector(`input[name="${name}"]`);
  }

  /** Returns the values that the kernel's actions read. */
  getSettings() {
    return {
      tolerance: this.getInput("tolerance").valueAsNumber,
      sensitivity: this.getInput("sensitivity").valueAsNumber,
      color: this.getInput("color").value,
      path: this.getInput("path").value,
      report: this.getInput("report").checked,
    };
  }

  showValues() {
    const formatters = {
      size: (value) => `${value} px`,
      sensitivity: (value) => Number(value).toFixed(2),
      split: (value) => `${Math.round(value)}%`,
    };
    for (const label of this.root.querySelectorAll("[data-readout]")) {
      const name = label.dataset.readout;
      label.textContent = (formatters[name] ?? String)(this.getInput(name).value);
    }
  }

  /** Selects a button of the group "tool" or "show", and displays the controls that apply. */
  setMode(group, value) {
    const { root } = this;
    root.dataset[group] = value;
    for (const button of root.querySelectorAll(`button[data-${group}]`)) button.ariaPressed = button.dataset[group] === value;
    for (const element of root.querySelectorAll("[data-for]")) element.hidden = !element.dataset.for.split(" ").includes(this.tool);
    root.querySelector(".hint").textContent = TOOLS[this.tool][1];
    if (group === "tool") this.getInput("subtract").checked = false;
  }

  /** Displays the kernel's state. */
  showModel(model) {
    const { canUndo, canRedo } = model.get("document");
    this.root.querySelector('[role="status"]').textContent = model.get("status");
    // Not `disabled`: such a button would drop the keyboard focus, and with it the shortcuts.
    this.root.querySelector('[data-command="undo"]').classList.toggle("inactive", !canUndo);
    this.root.querySelector('[data-command="redo"]').classList.toggle("inactive", !canRedo);
    this.getInput("live").checked = model.get("live");
  }
}
