"""Headless Chromium, driven over the DevTools pipe, so that no port is opened."""

import base64
import fcntl
import json
import os
import shutil
import subprocess

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync
--disable-component-update --hide-scrollbars --remote-debugging-pipe"""


class Browser:
    def __init__(self, scratch):
        self.events = []
        self._session = None
        self._calls = 0
        self._unread = b""
        commands, self._commands = os.pipe()
        self._replies, replies = os.pipe()

        def connect():  # Chromium reads descriptor 3 and writes 4, which the pipes may themselves occupy.
            for number, end in enumerate([fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (commands, replies)], 3):
                os.dup2(end, number)

        flags = [*FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={scratch}/chromium"]
        self._process = subprocess.Popen(
            [CHROMIUM, *flags, *(["--no-sandbox"] if os.geteuid() == 0 else [])],
            env={"HOME": str(scratch), "PATH": os.defpath},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            close_fds=False,
            preexec_fn=connect,
        )
        os.close(commands)
        os.close(replies)
        page = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", **page, flatten=True)["sessionId"]
        for domain in ("Page", "Log", "Runtime", "Network"):
            self._call(f"{domain}.enable")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._commands)  # Chromium exits when its pipe closes.
        self._process.wait(60)
        os.close(self._replies)

    def open(self, path, *, width=1100, height=800, scheme="light"):
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self._call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self._call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self._receive()

    def heard(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def evaluate(self, expression):
        reply = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def screenshot(self):
        return base64.b64decode(self._call("Page.captureScreenshot")["data"])

    def _call(self, method, **params):
        self._calls += 1
        session = {"sessionId": self._session} if self._session else {}
        request = {"id": self._calls, "method": method, "params": params, **session}
        os.write(self._commands, json.dumps(request).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            data = os.read(self._replies, 1 << 20)
            assert data, "Chromium exited"
            self._unread += data
        raw, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(raw)
        if "method" in message:
            self.events.append(message)
        return message
