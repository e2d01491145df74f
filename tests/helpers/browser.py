"""Headless Chromium, driven over a pipe, so that a page is tested as it was written, with its policy in force."""

import base64
import json
import os
import shutil
import subprocess

import pytest

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --remote-debugging-pipe"""
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowRight": 39, "ArrowDown": 40}
#: `$` and `$$` as in a console, `texts` for what they read, and `named` for the last visible control with a text.
_HELPERS = """
    const $ = (css) => document.querySelector(css), $$ = (css) => [...document.querySelectorAll(css)];
    const texts = (css) => $$(css).map((it) => it.textContent);
    const named = (text, within) => $$(`${within} :is(a, button, summary)`)
      .findLast((it) => it.checkVisibility() && (it.ariaLabel ?? it.textContent).includes(text));
    const until = async (holds) => {
      for (const start = Date.now(); ; await new Promise((go) => setTimeout(go, 5))) {
        const late = Date.now() - start > 30000;
        try {
          const value = holds();
          if (value) return value;
        } catch (error) {
          if (late) throw error;
        }
        if (late) throw new Error(`Never true: ${holds}. The page reads: ${document.body.innerText}`);
      }
    };"""


class Browser:
    def __init__(self, profile):
        program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
        if program is None:
            pytest.skip("Chromium is not on PATH")
        flags = [*_FLAGS.split(), f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads commands from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._unread, self._session, self._calls, self.events = b"", {}, 0, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def open(self, url, **screen):
        self.screen(**screen)
        self.leave()  # An address that differs only after its # would load nothing.
        self._load("Page.navigate", url=url)
        self.settle()

    def reload(self):
        self._load("Page.reload")
        self.settle()

    def leave(self):
        self._load("Page.navigate", url="about:blank")

    def screen(self, width=1440, height=900, scheme="light", scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": width < 500}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)
        self.call("Emulation.setTouchEmulationEnabled", enabled=width < 500)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def wait(self, condition):
        """The value of `condition`, once it is truthy."""
        return self.run(f"until(() => {condition})")

    def settle(self):
        """Wait until the page has taken in its address, and waits for no answer."""
        self.run("new Promise(requestAnimationFrame)")
        self.wait("$('#view').firstChild && !$('[aria-busy=true], .waiting')")

    def reads(self, css, text):
        """All the text of an element, once it has `text`."""
        element = f"$({json.dumps(css)}).textContent"
        return self.wait(f"{element}.includes({json.dumps(text)}) && {element}")

    def texts(self, css):
        return self.run(f"texts({json.dumps(css)})")

    def click(self, text, within="body"):
        """With the mouse, so that a control that is covered or out of reach is not clicked."""
        x, y = self.run(f"""until(() => named({json.dumps(text)}, {json.dumps(within)})).then((it) => {{
            it.scrollIntoView({{block: "nearest"}});
            const box = it.getClientRects()[0];
            return [box.x + box.width / 2, box.y + box.height / 2];
        }})""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
        self.settle()

    def touch(self, x, y, rise=0):
        """A tap, or a swipe upwards that comes to rest before the finger is lifted."""
        steps = [("touchMove", y - min(step, 6) * rise / 6) for step in range(1, 16) if rise]
        for kind, at in (("touchStart", y), *steps):
            self.call("Input.dispatchTouchEvent", type=kind, touchPoints=[{"x": x, "y": at}])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def type(self, css, text):
        """In the place of what the box has."""
        self.run(f"until(() => $({json.dumps(css)})).then((it) => (it.focus(), it.select()))")
        self.call("Input.insertText", text=text)
        self.settle()

    def choose(self, label, value):
        box = f"$('select[aria-label=\"{label}\"]')"
        self.run(f"{box}.value = {json.dumps(value)}; {box}.dispatchEvent(new Event('change'))")
        self.settle()

    def run(self, script):
        """The value of the script's last expression."""
        expression = f"{{{_HELPERS}{script}}}"
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def press(self, *keys):
        for key in keys:
            which = {"key": key, "windowsVirtualKeyCode": _KEY_CODES.get(key, 0)}
            text = key if len(key) == 1 else "\r" * (key == "Enter")
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **which)
            self.call("Input.dispatchKeyEvent", type="keyUp", **which)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    @property
    def complaints(self):
        """Exceptions, dialogs and breaches of the policy since the page was opened. A refused call is none."""
        seen = self.seen("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
        return [it for it in seen if it.get("entry", {}).get("source") != "network"]

    def call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != self._calls:
            self.events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def close(self):
        """Chromium ends when its pipe does."""
        self._process.communicate(timeout=30)

    def _load(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self.seen("Page.loadEventFired"):
            self.events.append(self._receive())

    def _receive(self):
        while b"\0" not in self._unread:
            piece = self._process.stdout.read1()
            assert piece, "Chromium has ended"
            self._unread += piece
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
