"""Headless Chromium, used as a person would: by what the page says, and by mouse and keyboard."""

import os
import shutil
from pathlib import Path

import pytest

from .waiting import wait_until

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
         "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
         "--window-size=1280,1000"]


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


class Browser:
    def __init__(self, folder):
        webdriver = pytest.importorskip("selenium.webdriver")
        self.keys = webdriver.Keys
        options = webdriver.ChromeOptions()
        options.binary_location = find_program("chromium")
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # it refuses to start otherwise
        for flag in [*FLAGS, *as_root, f"--user-data-dir={folder}/profile"]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = webdriver.chrome.service.Service(
            find_program("chromedriver"),
            env={**os.environ, "HOME": str(folder), "TMPDIR": str(folder)})
        self.driver = webdriver.Chrome(service=service, options=options)
        self.run = self.driver.execute_script

    def find(self, selector):
        """Waits until it is there and visible."""
        script = "const it = document.querySelector(arguments[0]); return it?.offsetParent && it"
        return wait_until(lambda: self.run(script, selector), f"the page has {selector}")

    def control(self, label):
        return self.find(f'[aria-label="{label}"]:is(button, input, select)')

    def follow(self, text):
        """Clicks the link or the button that says that."""
        script = """return [...document.querySelectorAll('a, button')].find(
            it => it.textContent === arguments[0] && it.offsetParent && !it.ariaDisabled)"""
        wait_until(lambda: self.run(script, text), f"the page offers {text!r}").click()

    def text(self, selector="body"):
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def await_text(self, text, selector="body"):
        wait_until(lambda: text in self.text(selector), f"{selector} says {text!r}")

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

    def requests(self):
        """The addresses that this page has fetched."""
        return self.run("return performance.getEntriesByType('resource').map(it => it.name)")

    def complaints(self):
        """Scripts' errors, and breaches of the content security policy."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]
