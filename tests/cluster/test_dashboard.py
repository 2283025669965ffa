"""The dashboard, in Chromium against real agents. One browser and one cluster serve every check."""

import json

import pytest

from harness import needs_root, wait_until
from harness.browser import Browser
from harness.disks import SmallDisk

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"
PAGE_JOBS = 50
FIRST_TILE = "return [...arguments[0].getContext('2d').getImageData(2, 2, 1, 1).data]"
COLOUR = "return getComputedStyle(document.body).getPropertyValue(arguments[0]).trim()"


@pytest.fixture
def page(cluster):
    browser = Browser(cluster.root, cluster.port())
    yield browser
    browser.quit()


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

    def count(ending):
        return sum(url.endswith(ending) for url in page.requests())

    wait_until(lambda: count("/map") > count("/map?names=true"), "the names are not fetched anew")


def check_queues(page):
    page.follow("Queues")
    page.await_rows("Queues", [["default", "–", "0"], ["film", "15", "3 of 2", "11"],
                               ["shots", "5", "3", "11"]])
    page.await_rows("Limits", [["maya", "3 of 20"]])


def check_map(page, agent):
    page.follow("Machines")
    page.await_rows("Machines", [["big", "alive", "3 of 3"], ["small", "alive", "0 of 1"]])
    canvas = page.find("canvas")

    def await_shade(name):
        colour = [*bytes.fromhex(page.run(COLOUR, name)[1:]), 255]
        wait_until(lambda: page.run(FIRST_TILE, canvas) == colour, f"big is painted {name}")
        return colour

    light = await_shade("--load-4")
    page.use_scheme("dark")
    assert await_shade("--load-4") != light
    page.use_scheme("light")
    agent.shoal("node", "drain", "big")
    page.await_rows("Machines", [["big", "draining"], ["small", "alive"]])
    await_shade("--draining")
    page.follow("big")
    page.await_text("alive, draining", "dl")
    agent.shoal("node", "drain", "small")
    page.await_rows("Machines", [["big", "draining"], ["small", "drained"]])
    for name in "big", "small":
        agent.shoal("node", "resume", name)
    canvas.send_keys(page.keys.ARROW_RIGHT, page.keys.ENTER)
    page.await_text("small: 0 of 1 cpus", ".caption")
    page.await_text("<b>oslo</b>", "dl")


def check_long_names_stay_apart(page):
    script = """
        const [names, done] = arguments;
        import('/parts/map_paint.js').then(({createPainter, layOut}) => {
            const canvas = document.createElement('canvas');
            const texts = [];
            canvas.getContext('2d').fillText = text => texts.push(text);
            const machines = names.map(name => ({name, state: 'dead'}));
            createPainter(canvas, layOut(names.length, 1240, 300), machines)(() => true, false);
            done(texts.filter(text => text !== 'dead'));
        })"""
    whole, host, *tails = page.driver.execute_async_script(script, [
        "a.lab", "n7.rack1.oslo.example.org", "the-long-name-of-node-12.oslo.example.org",
        "the-long-name-of-node-2.13"])
    assert (whole, host) == ("a.lab", "n7")
    assert [(tail[0], tail.rpartition("-")[2]) for tail in tails] == [("…", "12"), ("…", "2.13")]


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
    page.click(page.control("Hold: render"))
    wait_until(lambda: agent.show(job).get("hold"), "the job is held")
    page.control("Release: render").send_keys(page.keys.ENTER)
    wait_until(lambda: not agent.show(job).get("hold"), "the job is released")
    page.run("arguments[0].click(); arguments[0].click()", page.control("Raise priority: render"))
    await_field(agent, job, "priority", 7)
    page.click(page.control("Lower cap: render"))
    await_field(agent, job, "max_running", 2)
    page.await_notice("cap is now 2")
    cap = page.control("Set cap: render")
    page.type(cap, "many", page.keys.ENTER)
    page.await_notice("'many'")
    page.type(cap, "0", page.keys.ENTER)
    page.await_notice("a cap is at least 1")
    assert agent.show(job)["max_running"] == 2
    page.type(cap, page.keys.ENTER)
    await_field(agent, job, "max_running", None)
    page.await_notice("cap is lifted")


def check_tab_order(page):
    page.click(page.control("Search"))
    reached = []
    for _ in range(10):
        page.press(page.keys.TAB)
        reached.append(page.run("const it = document.activeElement; "
                                "return (it.ariaLabel ?? it.innerText).split(':')[0]"))
    assert reached == ["State", "render", "Lower priority", "Set priority", "Raise priority",
                       "Lower cap", "Set cap", "Raise cap", "Hold", "Cancel"]


def check_narrow_window(page):
    page.use_width(390)
    script = """return [...document.querySelectorAll('tbody :is(.badge, button:not([hidden]))')]
        .map(it => it.getBoundingClientRect()).every(it => it.width > 0 && it.right <= 390)"""
    wait_until(lambda: page.run(script), "the states and the controls are in sight")
    page.use_width(1280)


def check_typing_survives_updates(page, agent, job):
    field = page.control("Set priority: render")
    page.type(field, "-4")
    agent.shoal("set", job, "--priority", 9)
    agent.submit("--name", "render2", "--hold", "--", "true")
    page.await_rows("Jobs", [["render2"], ["render"]])
    page.press("2", page.keys.ENTER)
    await_field(agent, job, "priority", -42)


def check_job(page, tasks, gate):
    page.follow("render")
    page.await_text("running", "#why")
    page.await_text("maya", "dl")
    page.await_text("running indexes", "dl")
    page.await_text("1–12 of 14", ".pager")
    page.await_rows("Tasks", [[str(task["index"]), task["state"], task["node"] or ""]
                              for task in tasks[:12]])
    second = [task["index"] for task in tasks if task["state"] == "running"][1]
    page.click(page.control(f"Output of task {second}"))
    page.await_text(f"<i>frame {second} é", ".output")
    gate.open()
    page.await_text("more", ".output")
    assert page.text(".output") == f"<i>frame {second} é\nmore\n"
    page.control("Stream").send_keys(page.keys.ARROW_DOWN)
    page.await_text("oops", ".output")
    page.follow("Next")
    page.await_rows("Tasks", [["13"], ["14"]])


def check_markup_is_text(page, job):
    page.run("location.hash = arguments[0]", f"#/jobs/{job}")
    page.await_rows("Clauses", [['site == "<u>"', "2"]])
    assert page.text("h1") == MARKUP
    assert not page.run("return document.querySelector('main :is(script, img, u)')")


def check_a_lone_task_has_no_index(page, agent):
    """Its index, 0, would read as a count."""
    page.run("location.hash = arguments[0]", f"#/jobs/{agent.submit('--', 'false')}")
    page.await_text("1 failed", "dl")
    assert page.text("dl").count("failed") == 1


def check_shares_tell_jobs_apart(page, agent, gate):
    job = agent.submit("--name", "render", "--require", "name=small", "--", "sh", "-c", str(gate))
    page.follow("Overview")
    page.await_text(f"render …{job[-5:]}", 'table[aria-label="Shares"]')
    script = "import('/lib/format.js').then(it => arguments[0](it.percent(4, 22000)))"
    assert page.driver.execute_async_script(script) == "<0.1%"
    gate.open()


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
    script = (f'echo "<i>frame $SHOAL_TASK_INDEX é"; echo oops >&2; {gate}; '
              r'printf "10%%\r\033[1mmore\033[0m\r\n"')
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
    check_long_names_stay_apart(page)
    check_matching(page)
    check_paging_and_search(page)
    check_controls(page, small, render)
    check_tab_order(page)
    check_narrow_window(page)
    check_typing_survives_updates(page, small, render)
    check_job(page, small.show(render)["tasks"], gate)
    small.shoal("release", odd)
    check_markup_is_text(page, odd)
    check_hidden_tab_is_quiet(page)
    page.follow("Cancel")
    small.await_job(odd, "cancelled")
    check_shares_tell_jobs_apart(page, small, witness.gate())
    check_a_lone_task_has_no_index(page, small)
    check_read_only(page, small, render)
    check_expired_link(page, small)

    assert all(url.startswith(f"{origin}/") for url in page.requests())
    page.follow("Machines")
    small.stop()
    page.await_text("The agent does not answer", "#outage")
    assert page.complaints() == []


def use_mouse(page, kind, place):
    page.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {
        "type": kind, **place, "button": "none" if kind == "mouseMoved" else "left",
        "clickCount": 1})


def aim_at(page, element):
    place = page.run("const {x, y, width, height} = arguments[0].getBoundingClientRect(); "
                     "return {x: x + width / 2, y: y + height / 2}", element)
    use_mouse(page, "mouseMoved", place)
    return place


def click_at(page, place):
    use_mouse(page, "mousePressed", place)
    use_mouse(page, "mouseReleased", place)


def test_a_click_acts_on_what_was_aimed_at(cluster, page, witness):
    agent = cluster.add("middle", "--http", 0)
    busy = agent.submit("--name", "busy", *witness.task("busy", witness.gate()))
    jobs = {name: agent.submit("--name", name, "--hold", "--", "true") for name in ("a", "b")}
    witness.await_starts("busy")
    sign_in(page, agent)
    page.follow("Jobs")

    place = aim_at(page, page.control("Cancel: a"))
    for count, name in enumerate(["c", "d"], 4):  # two updates are longer than any aiming takes
        jobs[name] = agent.submit("--name", name, "--hold", "--", "true")
        page.await_text(f"{count} jobs", "#total")
    page.await_text("The list has changed")
    click_at(page, place)
    agent.await_job(jobs["a"], "cancelled")
    aim_at(page, page.find("h1"))
    page.await_rows("Jobs", [["d"], ["c"], ["b"], ["a"], ["busy"]])

    # Something above the list grows by a row.
    place = aim_at(page, page.control("Cancel: b"))
    page.run("const [row, title] = ['tbody tr', 'h1'].map(it => document.querySelector(it)); "
             "title.style.paddingTop = `${row.offsetHeight}px`")
    click_at(page, place)
    page.await_notice("the click did nothing")
    page.press("/")
    page.press("busy")
    page.await_rows("Jobs", [["busy"]])

    page.run("window.questions = []; window.confirm = text => questions.push(text) > 1")
    page.click(page.control("Cancel: busy"))
    [question] = wait_until(lambda: page.run("return questions"), "it asks")
    assert busy in question and "1 running task" in question
    assert [agent.show(job)["state"] for job in (busy, jobs["b"], jobs["c"], jobs["d"])] == [
        "running", "held", "held", "held"]
    page.click(page.control("Cancel: busy"))
    agent.await_job(busy, "cancelled")

    page.follow("Machines")
    page.await_rows("Machines", [["middle"]])
    place = page.run("const {x, y} = arguments[0].getBoundingClientRect(); "
                     "return {x: x + 9, y: y + 9}", page.find("canvas"))
    use_mouse(page, "mouseMoved", place)
    cluster.add("first")
    page.await_rows("Machines", [["first"], ["middle"]])
    click_at(page, place)
    wait_until(lambda: page.text(".columns .card:last-child h2") == "middle", "middle is chosen")
    assert page.complaints() == []


def test_undelivered_outputs_are_shown(cluster, page):
    agent = cluster.add("solo", "--http", 0)
    (cluster.work / "result").mkdir()  # so a file of that name cannot arrive
    job = agent.submit("--output", "made=>result", "--", "touch", "made")
    sign_in(page, agent)
    page.run("location.hash = arguments[0]", f"#/jobs/{job}")
    page.await_text(f"not delivered: 'shoal fetch {job}'", "dl")
    page.await_text("exit 0, outputs pending", 'table[aria-label="Tasks"]')


@needs_root
def test_a_machine_that_stands_aside_is_shown(cluster, page):
    agent = cluster.define("sick", "--http", 0)
    disk = SmallDisk.for_scratch(agent)
    agent.start()
    disk.fill()
    sign_in(page, agent)
    page.await_text("1 standing aside", ".tiles")
    page.follow("Machines")
    page.await_rows("Machines", [["sick", "aside"]])
    page.follow("sick")
    page.await_text("is full", "dl")
