"""Uses the dashboard as a person would. It runs under `skerry up`, whose messages are in argv[1]."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

HOSTILE = '<script>document.title="owned"</script><img src=x>'
SITE = os.environ["SKERRY_DASHBOARD"]


def run(*words):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def submit(name, *options, script="sleep 600"):
    return run("sbatch", "--parsable", "-t", "30", "-J", name, *options, "--wrap", script)


def check(what, condition):
    """Waits for it to hold, since a click returns before the next page has come."""
    deadline = time.monotonic() + 60
    while True:
        try:
            if condition():
                print(f"ok: {what}", flush=True)
                return
        except (NoSuchElementException, StaleElementReferenceException):
            pass
        assert time.monotonic() < deadline, f"{what}: never so, at {browser.current_url}:\n{text()}"
        time.sleep(0.1)


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = """headless disable-gpu disable-quic no-first-run disable-background-networking
        disable-component-update disable-sync window-size=1360,900"""
    for flag in flags.split() + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={Path.cwd() / 'profile'}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


def one(selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def every(selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def text():
    return browser.execute_script("return document.body?.innerText ?? ''")


def click(words):
    browser.find_element(By.PARTIAL_LINK_TEXT, words).click()


def names():
    return [cell.get_attribute("textContent") for cell in every("td.name")]


def paint(selector):
    return one(selector).value_of_css_property("background-color")


def inspect(page):
    """What must hold of every page."""
    loaded = "return document.readyState == 'complete' && [...document.images].every(it => it.naturalWidth)"
    check(f"{page}: its pictures load", lambda: browser.execute_script(loaded))
    assert not every("script") and browser.title.endswith("Skerry"), browser.page_source
    fetched = browser.execute_script("return performance.getEntriesByType('resource').map(it => it.name)")
    assert fetched and all(url.startswith(f"{SITE}/") for url in fetched), fetched
    complaints = [line for line in browser.get_log("browser") if "status of 401" not in line["message"]]
    assert not complaints, complaints
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    if folder := os.environ.get("SCREENSHOTS"):
        browser.save_screenshot(f"{folder}/{page}.png")


def log_in():
    browser.get(SITE)
    check("a stranger is asked for a token", lambda: "needs a token" in text() and "n1" not in text())
    inspect("login")
    browser.get(re.search(r"the dashboard is at (\S+)", Path(sys.argv[1]).read_text())[1])
    check("the link logs in, and leaves the address bar", lambda: browser.current_url == f"{SITE}/")
    assert browser.execute_script("return document.cookie") == ""


def see_cluster():
    counts = {".map .gpu": 24, ".map .gpu.c0": 10, ".map .gpu.bad": 1, ".map .gpu.free": 13}
    check("the map has each GPU", lambda: {it: len(every(it)) for it in counts} == counts)
    assert len({paint(f".map .gpu.{kind}") for kind in ["c0", "bad", "free"]}) == 3
    inspect("cluster")
    click("By state")
    check("it can be coloured by state", lambda: len(every(".map .gpu.used")) == 10)
    light = paint("body")
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    check("it follows a dark theme", lambda: paint("body") != light)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})


def see_job():
    one(".map a.gpu[href]").click()
    check("a GPU leads to its job, whose name is text", lambda: one(".heading .name").text == "<script>")
    assert "GPU busy" in text() and one("img.topology")
    inspect("job")
    one(".find input").send_keys(f"{finished}\n")
    check("a finished job has its usage", lambda: "of what it held" in text() and "completed" in text())
    inspect("finished-job")


def see_queue():
    click("Queue")
    check("the queue has names as text", lambda: names() == [HOSTILE, "held", "<script>", "small"])
    assert "Resources" in text() and "held by" in text()
    inspect("queue")
    one(".filter input[name=q]").send_keys("<SCRIPT>\n")
    check("it filters by name", lambda: names() == [HOSTILE, "<script>"])
    click("Resources")
    check("and by reason", lambda: names() == [HOSTILE])
    one("td a").click()
    check("a waiting job tells why", lambda: "Resources" in one(".notice").text)
    inspect("waiting-job")


def see_node():
    one(".find input").send_keys("n3\n")
    check("a node has its health history", lambda: "<b>smoke</b>" in one(".columns table").text)
    inspect("node")


def see_utilisation():
    click("Utilisation")
    check("utilisation has readings", lambda: browser.refresh() or "10 allocated" in browser.page_source)
    inspect("utilisation")


def log_out():
    browser.find_element(By.XPATH, "//button[.='Log out']").click()
    check("logging out ends the session", lambda: "needs a token" in text())
    token = run("skerry", "token", "create", "--dashboard", "--user", "nobody")
    one("input[name=token]").send_keys(f"{token}\n")
    check("the form takes a user's token", lambda: "nobody" in one("header").text)
    run("skerry", "token", "revoke", token.split(".")[1])
    browser.refresh()
    check("revoking it ends the session", lambda: "has been revoked" in text())


browser = start_browser()
try:
    run("skerry", "health", "withhold", "n3", "gpu:5", "--reason", "<b>smoke</b>")
    finished = submit("done", "--wait", "-G1", script="srun true")
    submit("<script>", "-w", "n1", "-G8")
    submit("small", "-w", "n2", "-G2")
    submit(HOSTILE, "-w", "n1", "-G8")
    submit("held", "--hold")
    for part in [log_in, see_cluster, see_job, see_queue, see_node, see_utilisation, log_out]:
        part()
finally:
    browser.quit()
