"""Headless Chromium, used as a person would: by what the page says, and by mouse and keyboard."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from .waiting import PATIENCE_S, wait_until

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
         "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
         "--window-size=1280,1000"]

# In one step, since the page may move a button between a driver's aiming and its click.
CLICK = """
    const it = arguments[0];
    it.scrollIntoView({block: 'center', inline: 'center'});
    const {x, y, width, height} = it.getClientRects()[0];
    if (!it.contains(document.elementFromPoint(x + width / 2, y + height / 2)) || it.ariaDisabled)
        return false;
    it.focus();
    it.click();
    return true"""

# A notice goes after some seconds, or with the next, so it may be gone before a test looks.
KEEP_NOTICES = """
    window.notices = [];
    new MutationObserver(changes => notices.push(...changes
        .filter(change => change.target.id === 'notice')
        .flatMap(change => [...change.addedNodes].map(node => node.textContent))
    )).observe(document, {childList: true, subtree: true})"""


def find_program(name):
    path = shutil.which(name)
    # A snap, as on Ubuntu, cannot see the test's files.
    if not path or Path(path).resolve().name == "snap" or is_snap_script(path):
        pytest.skip(f"the dashboard's test needs {name} on PATH, and not as a snap")
    return path


def is_snap_script(path):
    with open(path, "rb") as file:
        start = file.read(4096)
    return start.startswith(b"#!") and b"/snap/bin/" in start


def is_named_by_a_process(folder):
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.fsencode(folder) in (path / "cmdline").read_bytes():
                return True
    return False


class Browser:
    def __init__(self, parent, port):
        """`port` is for the driver."""
        folder = self._folder = Path(parent) / "browser"
        folder.mkdir()
        webdriver = pytest.importorskip("selenium.webdriver")
        self.keys = webdriver.Keys
        options = webdriver.ChromeOptions()
        options.binary_location = find_program("chromium")
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # it refuses to start otherwise
        for flag in [*FLAGS, *as_root, f"--user-data-dir={folder}/profile"]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = webdriver.chrome.service.Service(
            find_program("chromedriver"), port=port,
            env={**os.environ, "HOME": str(folder), "TMPDIR": str(folder)})
        self.driver = webdriver.Chrome(service=service, options=options)
        self.run = self.driver.execute_script
        self.driver.set_script_timeout(PATIENCE_S)
        self.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument",
                                    {"source": KEEP_NOTICES})

    def quit(self):
        """Its helpers outlive it a little, and would write to a folder that is being removed."""
        self.driver.quit()
        wait_until(lambda: not is_named_by_a_process(self._folder), "the browser has gone")

    def find(self, selector):
        """Waits until it is there and visible."""
        script = "const it = document.querySelector(arguments[0]); return it?.offsetParent && it"
        return wait_until(lambda: self.run(script, selector), f"the page has {selector}")

    def control(self, label):
        return self.find(f'[aria-label="{label}"]:is(button, input, select)')

    def click(self, element):
        """Waits until nothing covers it, and it is enabled."""
        wait_until(lambda: self.run(CLICK, element), "the control can be clicked")

    def follow(self, text):
        """Clicks the link or the button that says that."""
        script = """return [...document.querySelectorAll('a, button')].find(
            it => it.textContent === arguments[0] && it.offsetParent && !it.ariaDisabled)"""
        self.click(wait_until(lambda: self.run(script, text), f"the page offers {text!r}"))

    def text(self, selector="body"):
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def await_text(self, text, selector="body"):
        wait_until(lambda: text in self.text(selector), f"{selector} says {text!r}")

    def await_notice(self, text):
        wait_until(lambda: any(text in notice for notice in self.run("return notices")),
                   f"a notice has said {text!r}")

    def rows(self, table):
        return self.run("""return [...document.querySelectorAll(arguments[0])].map(
            row => [...row.cells].map(cell => cell.innerText.trim().split('\\n')[0]))""",
                        f'table[aria-label="{table}"] tbody tr')

    def await_rows(self, table, expected):
        """Each expected row gives the first cells of one."""
        def are_shown():
            rows = self.rows(table)
            return len(rows) == len(expected) and all(
                row[:len(start)] == start for row, start in zip(rows, expected))
        wait_until(are_shown, f"the table {table} holds {expected}")

    def type(self, element, *keys):
        """Replaces what the field holds."""
        element.send_keys(self.keys.CONTROL, "a", self.keys.NULL, self.keys.BACKSPACE, *keys)

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def use_scheme(self, scheme):
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def use_width(self, pixels):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": pixels, "height": 900, "deviceScaleFactor": 1, "mobile": False})

    def requests(self):
        """The addresses that this page has fetched."""
        return self.run("return performance.getEntriesByType('resource').map(it => it.name)")

    def complaints(self):
        """Scripts' errors, and breaches of the content security policy."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]
