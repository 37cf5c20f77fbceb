import os
import shutil

import pytest

webdriver = pytest.importorskip("selenium.webdriver")
waiting = pytest.importorskip("selenium.webdriver.support.wait")


class Page:
    def __init__(self, driver, screenshots):
        self.driver = driver
        self.screenshots = screenshots

    def open(self, url, width=1280, height=800, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_script("try { sessionStorage.clear() } catch {}")  # so as to start a new chat
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.driver.get(url)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)", selector
        )

    def wait(self, condition):
        return waiting.WebDriverWait(self.driver, 60, 0.05).until(lambda _: condition())

    def wait_for_model(self):
        self.wait(lambda: self.texts("#model option") and self.texts("#state") == ["Serving"])

    def send(self, text):
        self.driver.execute_script("arguments[0].value = arguments[1]", self.one("#prompt"), text)
        self.one("#prompt").send_keys("\n")

    def wait_for_reply(self):
        self.wait(lambda: self.texts("#send") == ["Send"])
        return self.texts(".answer")[-1]

    def ask(self, text):
        self.send(text)
        return self.wait_for_reply()

    def complaints(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def shoot(self, name):
        assert self.driver.save_screenshot(str(self.screenshots / f"{name}.png"))


@pytest.fixture(scope="module")
def page(build_dir):
    """Screenshots go to screenshots/ in the build folder."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    # No name resolves but the one that stands for a foreign site, so the browser stays on loopback.
    rules = "--host-resolver-rules=MAP evil.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in ["--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-proxy-server", rules]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root with one
    # Given no driver, Selenium would download one.
    driver_path = shutil.which("chromedriver")
    assert driver_path, "install chromium and chromium-driver"
    (build_dir / "screenshots").mkdir(exist_ok=True)
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        yield Page(driver, build_dir / "screenshots")
