"""The dashboard, in Chromium against real agents. One browser and one cluster serve every check."""

import json

import pytest

from harness import wait_until
from harness.browser import Browser

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"
PAGE_JOBS = 50
FIRST_TILE = "return [...arguments[0].getContext('2d').getImageData(2, 2, 1, 1).data]"


@pytest.fixture
def page(cluster):
    browser = Browser(cluster.work)
    yield browser
    browser.driver.quit()


def sign_in(page, agent, *options):
    link = agent.shoal("dashboard", *options).stdout.strip()
    page.driver.get(link)
    page.await_text("Overview", "h1")
    assert "token" not in page.driver.current_url
    return link.partition("#token=")[2]


def await_field(agent, job, key, value):
    wait_until(lambda: agent.show(job)[key] == value, f"the job's {key} is {value}")


def check_overview(page):
    page.await_text("3 of 4", ".tiles")
    page.await_rows("Shares", [["render", "3", "75%"]])
    assert page.run("return document.querySelector('.shares polygon').getBBox().height") > 0
    wait_until(lambda: [url for url in page.requests() if "shares?from=1" in url],
               "the chart has a sample, and asks only for later ones")
    assert len([url for url in page.requests() if "names=true" in url]) == 1


def check_queues(page):
    page.follow("Queues")
    page.await_rows("Queues", [["default", "–", "0"], ["film", "15", "3 of 2", "11"],
                               ["shots", "5", "3", "11"]])
    page.await_rows("Limits", [["maya", "3 of 20"]])


def check_map(page, agent):
    page.follow("Machines")
    page.await_rows("Machines", [["big", "alive", "3 of 3"], ["small", "alive", "0 of 1"]])
    canvas = page.find("canvas")
    full = page.run(FIRST_TILE, canvas)
    page.use_scheme("dark")
    wait_until(lambda: page.run(FIRST_TILE, canvas) != full, "the map is dark")
    page.use_scheme("light")
    wait_until(lambda: page.run(FIRST_TILE, canvas) == full, "the map is light")
    agent.shoal("node", "drain", "big")
    page.await_rows("Machines", [["big", "drained"], ["small", "alive"]])
    assert page.run(FIRST_TILE, canvas) != full
    agent.shoal("node", "resume", "big")
    canvas.send_keys(page.keys.ARROW_RIGHT, page.keys.ENTER)
    page.await_text("small: 0 of 1 cpus", ".caption")
    page.await_text("<b>oslo</b>", "dl")


def check_matching(page):
    box = page.control("Expression")
    box.send_keys("cpus < 2")
    page.await_text("1 machine matches, 1 with room now", "#verdict")
    page.await_rows("Machines", [["small"]])
    assert page.run(FIRST_TILE, page.find("canvas"))[3] < 128, "big is dimmed"
    box.send_keys(" &&")
    page.await_text("^", ".match .problem")
    page.type(box, "cpsu > 1")
    page.await_text("'cpus'", "#verdict")
    assert not page.text(".match .problem")


def check_paging_and_search(page):
    page.follow("Jobs")
    page.await_text(f"1–{PAGE_JOBS} of {PAGE_JOBS + 2}", ".pager")
    page.follow("Next")
    page.await_rows("Jobs", [[MARKUP], ["render"]])
    page.press("/")
    page.press("REND")
    page.await_rows("Jobs", [["render"]])
    page.driver.refresh()
    page.await_rows("Jobs", [["render"]])


def check_controls(page, agent, job):
    page.control("Hold: render").click()
    wait_until(lambda: agent.show(job).get("hold"), "the job is held")
    page.control("Release: render").send_keys(page.keys.ENTER)
    wait_until(lambda: not agent.show(job).get("hold"), "the job is released")
    page.run("arguments[0].click(); arguments[0].click()", page.control("Raise priority: render"))
    await_field(agent, job, "priority", 7)
    page.control("Lower cap: render").click()
    await_field(agent, job, "max_running", 2)
    page.await_text("cap is now 2", "#notice")
    cap = page.control("Set cap: render")
    page.type(cap, "many", page.keys.ENTER)
    page.await_text("'many'", "#notice.trouble")
    page.type(cap, page.keys.ENTER)
    await_field(agent, job, "max_running", None)


def check_typing_survives_updates(page, agent, job):
    field = page.control("Set priority: render")
    page.type(field, "-4")
    agent.shoal("set", job, "--priority", 9)
    agent.submit("--name", "render2", "--hold", "--", "true")
    page.await_rows("Jobs", [["render2"], ["render"]])
    page.press("2", page.keys.ENTER)
    await_field(agent, job, "priority", -42)


def check_job(page, gate):
    page.follow("render")
    page.await_text("running", "#why")
    page.await_text("1–12 of 14", ".pager")
    assert [row[:3] for row in page.rows("Tasks")[2:4]] == [["3", "running", "big"],
                                                            ["4", "pending", ""]]
    page.control("Output of task 2").click()
    page.await_text("<i>frame 2 é", ".output")
    gate.open()
    page.await_text("more", ".output")
    assert page.text(".output") == "<i>frame 2 é\nmore\n"
    page.control("Stream").send_keys(page.keys.ARROW_DOWN)
    page.await_text("oops", ".output")
    page.follow("Next")
    page.await_rows("Tasks", [["13"], ["14"]])


def check_markup_is_text(page, job):
    page.run("location.hash = arguments[0]", f"#/jobs/{job}")
    page.await_rows("Clauses", [['site == "<u>"', "2"]])
    assert page.text("h1") == MARKUP
    assert not page.run("return document.querySelector('main :is(script, img, u)')")


def check_hidden_tab_is_quiet(page):
    """Headless tabs are never hidden, so it pretends, and counts the updates that are planned."""
    script = """
        Object.defineProperty(document, 'hidden', {value: arguments[0], configurable: true});
        const original = setTimeout;
        let count = 0;
        window.setTimeout = (...given) => (count++, original(...given));
        document.dispatchEvent(new Event('visibilitychange'));
        window.setTimeout = original;
        return count"""
    assert page.run(script, True) == 0
    assert page.run(script, False) > 0


def check_read_only(page, agent, job):
    token = sign_in(page, agent, "--read-only")
    page.run("location.hash = arguments[0]", f"#/jobs/{job}")
    page.control("Cancel: render")
    assert page.run("return document.querySelectorAll('.controls :disabled').length") == 9
    assert not page.run("return document.querySelector('.controls :enabled')")
    agent.shoal("token", "revoke", token)
    page.await_text("Your link no longer works", "h1")
    page.await_text("revoked", "main .problem")


def check_expired_link(page, agent):
    page.driver.get(agent.shoal("dashboard", "--expires", "1s").stdout.strip())
    page.await_text("expired", "main .problem")
    page.control("Link or token").send_keys(agent.shoal("dashboard").stdout)
    page.await_text("Overview", "h1")


def test_dashboard(cluster, page, witness):
    small = cluster.add("small", "--http", 0, "--attr", "site=<b>oslo</b>")
    cluster.add("big", cpus=3)
    small.shoal("queue", "set", "film", "--quota", 2, "--offset", 10)
    small.shoal("queue", "set", "film.shots")
    small.shoal("limit", "set", "maya", 20)
    gate = witness.gate()
    script = f'echo "<i>frame $SHOAL_TASK_INDEX é"; echo oops >&2; {gate}; echo more'
    render = small.submit("--name", "render", "--queue", "film.shots", "--array", "1-14",
                          "--priority", 5, "--limit", "maya", "--require", "name=big",
                          *witness.task("render", f"{script}; {witness.gate()}"))
    odd = small.submit("--name", MARKUP, "--require", 'site == "<u>"', "--hold", "--", "true")
    fillers = [{"command": ["true"], "hold": True}] * PAGE_JOBS
    small.shoal("submit", "-f", "-", input=json.dumps(fillers))
    origin = small.json("status")["http"]

    page.driver.get(origin)
    page.await_text("shoal dashboard")
    page.use_scheme("light")
    sign_in(page, small)
    check_overview(page)
    check_queues(page)
    check_map(page, small)
    check_matching(page)
    check_paging_and_search(page)
    check_controls(page, small, render)
    check_typing_survives_updates(page, small, render)
    check_job(page, gate)
    small.shoal("release", odd)
    check_markup_is_text(page, odd)
    check_hidden_tab_is_quiet(page)
    page.follow("Cancel")
    small.await_job(odd, "cancelled")
    check_read_only(page, small, render)
    check_expired_link(page, small)

    assert all(url.startswith(f"{origin}/") for url in page.requests())
    page.follow("Machines")
    small.stop()
    page.await_text("The agent does not answer", "#outage")
    assert page.complaints() == []
