"""Serves JupyterLab on loopback, and drives the editor through a browser."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
import numpy as np

_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


@contextmanager
def serve_jupyterlab(directory, cells):
    """Serves a notebook of these cells from `directory`, and yields its URL."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(
        cells=[*map(nbformat.v4.new_code_cell, cells)], metadata=kernel
    )
    nbformat.write(notebook, directory / "wall.ipynb")
    directory_variables = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "IPYTHONDIR",
    )
    for name, values in _SETTINGS.items():
        path = directory / f".home/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, token = listener.getsockname()[1], secrets.token_hex()
    flags = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *flags, "--LabApp.extension_manager=readonly"],
        cwd=directory,
        env={
            **os.environ,
            **dict.fromkeys(directory_variables, str(directory / ".home")),
            "JUPYTER_TOKEN": token,
        },
    )
    try:
        while server.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/doc/tree/wall.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait()


class NotebookDriver:
    """An open notebook whose first cell shows an editor. Points are in an image's pixels."""

    def __init__(self, browser, url):
        self.page = browser.new_page(viewport={"width": 1280, "height": 1100})
        self.page.set_default_timeout(120_000)
        self.script_errors = []
        self.page.on("pageerror", self.script_errors.append)
        self.page.goto(url)
        self.page.get_by_text("(ipykernel) | Idle").wait_for()
        self.editor = self.page.locator(".mural-editor")
        self._cdp_session = self.page.context.new_cdp_session(self.page)

    def open_editor(self):
        """Runs the first cell, and waits for its new editor's first frame."""
        self.editor.evaluate_all("editors => editors.forEach(editor => editor.remove())")
        self.run_cell(0)
        self.get_view()
        self.wait_until_idle()

    def wait_until_idle(self):
        """Waits until the kernel has answered every request."""
        self.page.wait_for_function(
            "document.querySelector('.mural-editor').dataset.busy == 'false'"
        )

    def run_cell(self, index):
        """Runs a cell, and returns its output."""
        cell = self.page.locator(".jp-CodeCell").nth(index)
        cell.locator(".jp-OutputArea-output").evaluate_all(
            "outputs => outputs.forEach(output => output.classList.add('stale'))"
        )
        cell.locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")
        output = cell.locator(".jp-OutputArea-output:not(.stale)").last
        output.wait_for()
        return output

    def click_button(self, name):
        self.editor.get_by_role("button", name=name, exact=True).click()
        # A pane that the button resizes requests its frame after the next layout.
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        self.wait_until_idle()

    def press_keys(self, keys):
        self.page.keyboard.press(keys)
        self.wait_until_idle()

    def get_input(self, name):
        return self.editor.locator(f"input[name={name}]")

    def get_status(self):
        return self.editor.get_by_role("status").inner_text()

    def _get_canvas(self, pane):
        return self.editor.locator(f"canvas[data-pane={pane}][data-view]")

    def get_view(self, pane="image"):
        return json.loads(self._get_canvas(pane).get_attribute("data-view"))

    def to_screen_positions(self, points, pane="image"):
        view, box = self.get_view(pane), self._get_canvas(pane).bounding_box()
        offsets = (np.array(points) - (view["x"], view["y"])) / view["scale"]
        return np.add(offsets, (box["x"], box["y"])).tolist()

    def drag(self, *points, pointer="mouse", button="left", shift=False, pane="image"):
        """Drags through `points`, or clicks one. Returns the seconds from release to the frame."""

        def send_event(event_type, x, y):
            buttons = {"left": 1, "middle": 4}[button] * (event_type != "mouseReleased")
            event = {"type": event_type, "x": x, "y": y, "pointerType": pointer, "clickCount": 1}
            event |= {"button": button, "buttons": buttons, "force": 0.5 * bool(buttons)}
            self._cdp_session.send("Input.dispatchMouseEvent", event | {"modifiers": 8 * shift})

        positions = self.to_screen_positions(points, pane)
        send_event("mousePressed", *positions[0])
        for position in positions[1:]:
            send_event("mouseMoved", *position)
        release_time = time.perf_counter()
        send_event("mouseReleased", *positions[-1])
        self.wait_until_idle()
        return time.perf_counter() - release_time

    def get_color_at(self, x, y, pane="image"):
        """Returns the RGB that the canvas displays."""
        view = self.get_view(pane)
        position = [(x - view["x"]) / view["scale"], (y - view["y"]) / view["scale"]]
        script = "(canvas, at) => [...canvas.getContext('2d').getImageData(...at, 1, 1).data]"
        return self._get_canvas(pane).evaluate(script, position)[:3]
