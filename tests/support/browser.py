"""Headless Chromium, with no access to any network."""

import os
import shutil

from selenium import webdriver

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
DRIVER_PATH = shutil.which("chromedriver")
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM_PATH
    for flag in _FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium refuses to start as root without this
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(DRIVER_PATH))


def open_page(browser, path, width_px=1280, color_scheme="light", height_px=900):
    screen = {"width": width_px, "height": height_px, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    media = {"features": [{"name": "prefers-color-scheme", "value": color_scheme}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
    browser.get(path.as_uri())
