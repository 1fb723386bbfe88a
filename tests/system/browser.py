"""Headless Chromium, driven through its debugging pipe."""

import base64
import json
import socket
import subprocess
from pathlib import Path
from typing import Any

from harness import environment
from harness.waiting import PATIENCE_SECONDS, wait_until

FLAGS = [
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1200,800",
    "--remote-debugging-pipe",
]


class Browser:
    """One tab. `requests` holds each URL that it asked for, and `errors` each uncaught exception."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.requests: list[str] = []
        self.errors: list[Any] = []
        self._pipe, theirs = socket.socketpair()
        self._pipe.settimeout(PATIENCE_SECONDS)
        self._unread, self._calls = b"", 0
        self._session: dict[str, str] = {}
        chromium = environment.program("chromium-headless-shell")
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh", str(chromium), *FLAGS]
        with theirs:
            self._process = subprocess.Popen(
                [*command, f"--user-data-dir={folder / 'profile'}"], stdin=theirs.fileno()
            )
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Runtime.enable")
        self.call("Network.enable")

    def call(self, method: str, **params: Any) -> Any:
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._session}
        self._pipe.sendall(json.dumps(message).encode() + b"\0")
        while (message := self._receive()).get("id") != self._calls:
            self._note(message)
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            received = self._pipe.recv(1 << 20)
            assert received, "Chromium has gone"
            self._unread += received
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def _note(self, event: Any) -> None:
        if event.get("method") == "Network.requestWillBeSent":
            self.requests.append(event["params"]["request"]["url"])
        elif event.get("method") == "Runtime.exceptionThrown":
            self.errors.append(event["params"])

    def open(self, url: str) -> None:
        self.call("Page.navigate", url=url)

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, selector: str) -> str:
        return str(self.evaluate(f"document.querySelector({json.dumps(selector)})?.textContent ?? ''"))

    def wait_for(self, selector: str, text: str) -> None:
        def shown() -> bool:
            try:
                return text in self.text(selector)
            except RuntimeError:
                # The tab is between two documents.
                return False

        wait_until(shown, f"{text!r} in {selector}")

    def click(self, selector: str) -> None:
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def type(self, selector: str, text: str) -> None:
        """Replaces what a field holds."""
        self.evaluate(
            f"(field => (field.focus(), field.select()))(document.querySelector({json.dumps(selector)}))"
        )
        self.call("Input.insertText", text=text)

    def mouse(self, event: str, selector: str, x: int, y: int) -> None:
        """Sends `Pressed`, `Moved` or `Released` at a point within an element."""
        box = self.evaluate(
            f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()"
        )
        point = {"x": box["x"] + x, "y": box["y"] + y}
        self.call("Input.dispatchMouseEvent", type=f"mouse{event}", **point, button="left", clickCount=1)

    def screenshot(self, name: str) -> None:
        """Leaves a picture in the test's folder, for a person."""
        (self.folder / f"{name}.png").write_bytes(
            base64.b64decode(self.call("Page.captureScreenshot")["data"])
        )

    def close(self) -> None:
        """Chromium ends when its pipe closes."""
        self._pipe.close()
        self._process.wait(PATIENCE_SECONDS)
