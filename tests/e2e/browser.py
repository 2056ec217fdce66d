"""Headless Chromium, driven over its DevTools pipe. It resolves no names, so it can reach only 127.0.0.1."""

import base64
import fcntl
import json
import os
import select
import subprocess

from federation import PATIENCE, wait_until

FLAGS = [
    "--headless",
    "--no-sandbox",  # which needs privileges that containers lack; it opens only our own pages
    "--remote-debugging-pipe",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--no-first-run",
    "--no-default-browser-check",
    "--no-pings",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-dev-shm-usage",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-features=MediaRouter,OptimizationHints,Translate,AutofillServerCommunication,"
    "NetworkTimeServiceQuerying",
    "--disable-gpu",
    "--disable-sync",
    "--hide-scrollbars",
    "--lang=en-US",
]


class Browser:
    """One tab. `problems` and `requests` are those since the last `open`."""

    def __init__(self, executable, profile):
        theirs_in, self.commands = os.pipe()
        self.answers, theirs_out = os.pipe()

        def place_pipes():
            moved = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in (theirs_in, theirs_out)]
            for number, end in enumerate(moved, 3):
                os.dup2(end, number)

        self.process = subprocess.Popen(
            [executable, *FLAGS, f"--user-data-dir={profile}", "about:blank"],
            preexec_fn=place_pipes,
            close_fds=False,
            env=os.environ | {"HOME": str(profile), "DBUS_SESSION_BUS_ADDRESS": "disabled:"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        os.close(theirs_in)
        os.close(theirs_out)
        self.unread, self.sent, self.session = b"", 0, {}
        self.problems, self.requests = [], []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Log", "Network", "Page", "Runtime"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.answers], [], [], PATIENCE)[0], "Chromium does not answer"
            piece = os.read(self.answers, 1 << 20)
            assert piece, "Chromium has gone"
            self.unread += piece
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **parameters):
        self.sent += 1
        command = {"id": self.sent, "method": method, "params": parameters} | self.session
        os.write(self.commands, json.dumps(command).encode() + b"\0")
        while (message := self.receive()).get("id") != self.sent:
            event = message.get("method")
            if event == "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
            elif event in ("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"):
                self.problems.append(message["params"])
        assert "error" not in message, message
        return message["result"]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def resize(self, width, height=900):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def open(self, url, width=1280, theme="light"):
        self.call("Page.navigate", url="about:blank")
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])
        self.resize(width)
        self.problems, self.requests = [], []
        assert "errorText" not in self.call("Page.navigate", url=url)
        loaded = "location.href != 'about:blank' && document.readyState == 'complete'"
        wait_until(lambda: self.evaluate(loaded), f"{url} to load")

    def each(self, selector, expression):
        """The expression's value for each visible element, which it calls `one`."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.filter(one => one.getClientRects().length).map(one => {expression})")

    def texts(self, selector):
        return self.each(selector, "one.textContent")

    def text(self, selector):
        return " ".join(self.texts(selector))

    def await_text(self, selector, words):
        wait_until(lambda: words in self.text(selector), f"{selector} to say {words!r}")

    def table(self, selector):
        """The rows that are shown, each as a dict by its columns' titles."""
        rows = self.each(f"{selector} tbody tr", "[...one.cells].map(cell => cell.textContent)")
        return [dict(zip(self.texts(f"{selector} th"), row, strict=True)) for row in rows]

    def point_at(self, selector, words="", across=0.5):
        place = "(one.scrollIntoView({block: 'center'}), one.getBoundingClientRect().toJSON())"
        boxes = self.each(selector, f"one.textContent.includes({json.dumps(words)}) && {place}")
        box = [box for box in boxes if box][-1]
        where = {"x": box["x"] + box["width"] * across, "y": box["y"] + box["height"] / 2}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **where)
        return where

    def click(self, selector, words=""):
        where = self.point_at(selector, words)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **where)

    def type(self, selector, text):
        self.each(selector, "(one.focus(), one.select())")
        self.call("Input.insertText", text=text)

    def screenshot(self, path):
        self.resize(*self.evaluate("[innerWidth, Math.ceil(document.body.getBoundingClientRect().height)]"))
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def close(self):
        os.close(self.commands)  # at which it exits
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        os.close(self.answers)
