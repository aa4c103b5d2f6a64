"""Real browsers, kept off the network. Both are driven by WebDriver BiDi."""

import base64
import json
import os
import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from itertools import count

import pytest

_CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}
_KEYS = {
    "Shift": "\ue008",
    "Control": "\ue009",
    "Enter": "\ue006",
    "Escape": "\ue00c",
    "Left": "\ue012",
    "Up": "\ue013",
    "Right": "\ue014",
    "Down": "\ue015",
    "Backspace": "\ue003",
}


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class Browser:
    """One tab. ``errors`` gathers those of its scripts."""

    def __init__(self, socket):
        self._socket, self._numbers, self.errors = socket, count(1), []

    def start(self):
        self.send("session.subscribe", events=["log.entryAdded"])
        self._tab = self.send("browsingContext.create", type="tab")["context"]
        self.resize(1280, 1000)

    def send(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv())).get("id") != number:
            if answer.get("params", {}).get("level") == "error":
                self.errors.append(answer["params"]["text"])
        if answer["type"] == "error":
            raise RuntimeError(answer["message"])
        return answer["result"]

    def value(self, expression):
        answer = self.send(
            "script.evaluate",
            expression=f"(async () => JSON.stringify(await ({expression}) ?? null))()",
            target={"context": self._tab},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def each(self, selector, of="e.textContent.trim()"):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {of})")

    def open(self, file):
        self.send("browsingContext.navigate", context=self._tab, url=file.as_uri(), wait="complete")

    def reload(self):
        self.send("browsingContext.reload", context=self._tab, wait="complete")

    def back(self, to):
        self.send("browsingContext.traverseHistory", context=self._tab, delta=-1)
        self.wait_for(to)

    def wait_for(self, name):
        def is_there():
            try:
                path, state = self.value("[location.pathname, document.readyState]")
            except RuntimeError:  # the last page went away meanwhile
                return False
            return path.endswith(name) and state == "complete"

        until(is_there)

    def resize(self, width, height):
        size = {"width": width, "height": height}
        self.send("browsingContext.setViewport", context=self._tab, viewport=size)

    def settle(self):
        frame = "await new Promise(requestAnimationFrame)"
        self.value(f"(async () => {{ for (let n = 0; n < 5; n++) {frame}; }})()")

    def click(self, selector, times=1):
        place = "(e.scrollIntoView({block: 'nearest'}), e.getBoundingClientRect())"
        box = self.value(f"(e => {place})(document.querySelector({json.dumps(selector)}))")
        x, y = int(box["x"] + box["width"] / 2), int(box["y"] + box["height"] / 2)
        press = [{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        self._act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *press * times])

    def press(self, *chords):
        """A chord is a letter, a key's name, or such as ``Shift+R``."""
        actions = []
        for chord in chords:
            keys = [_KEYS.get(key, key) for key in (chord.split("+") if chord[1:] else chord)]
            actions += [{"type": "keyDown", "value": key} for key in keys]
            actions += [{"type": "keyUp", "value": key} for key in keys[::-1]]
        self._act("key", actions)

    def choose(self, menu, text):
        """Do what a menu's list does, which no headless browser draws. The menu gets the focus."""
        self.each(
            f"#{menu}",
            f"(e.focus(), e.value = [...e.options].find(o => o.text == {json.dumps(text)}).value, "
            "e.dispatchEvent(new Event('change', {bubbles: true})))",
        )

    def screenshot(self, file):
        self.settle()
        picture = self.send("browsingContext.captureScreenshot", context=self._tab)
        file.write_bytes(base64.b64decode(picture["data"]))

    def _act(self, kind, actions):
        sources = [{"type": kind, "id": kind, "actions": actions}]
        self.send("input.performActions", context=self._tab, actions=sources)


@contextmanager
def browser_of(name, folder):
    """Yield "chromium" or "firefox", with its profile and its downloads in ``folder``."""
    with {"chromium": _chromium, "firefox": _firefox}[name](folder) as browser:
        browser.start()
        yield browser


def _program(*names):
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]}")
    return found


@contextmanager
def _connected(address):
    from websocket import create_connection

    with closing(create_connection(address, timeout=120, suppress_origin=True)) as socket:
        yield Browser(socket)


@contextmanager
def _chromium(folder):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = _program("chromium")
    options.enable_bidi = True
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in (*_CHROMIUM_FLAGS, f"--user-data-dir={folder / 'profile'}", *as_root):
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(folder)})
    with (
        webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver"))) as driver,
        _connected(driver.capabilities["webSocketUrl"]) as browser,
    ):
        yield browser


@contextmanager
def _firefox(folder):
    program, profile = _program("firefox-esr", "firefox"), folder / "profile"
    profile.mkdir(parents=True)
    preferences = _FIREFOX_PREFERENCES | {"browser.download.dir": str(folder)}
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    contact = profile / "WebDriverBiDiServer.json"
    with subprocess.Popen(
        [program, *flags], env=os.environ | {"HOME": str(profile)}, **quiet
    ) as process:
        try:
            until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
            server = json.loads(contact.read_text())
            with _connected(f"ws://{server['ws_host']}:{server['ws_port']}/session") as browser:
                browser.send("session.new", capabilities={})
                yield browser
        finally:
            process.terminate()
