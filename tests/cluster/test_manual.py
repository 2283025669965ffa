"""That the manual hangs together, and names all that `--help` does. No agent runs."""

import re

from harness.pages import DOCS

ROOT = DOCS.parent
README = ROOT / "README.md"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
# Every command takes these, and the page of commands says so once.
COMMON_OPTIONS = {"--help", "--json", "--socket"}


def prose(page):
    """Without the code, in which `#` starts no heading and `[a](b)` is no link."""
    return re.sub(r"^```(?s:.*?)^```|^    .*", "", page.read_text(), flags=re.MULTILINE)


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)}


def links(page):
    """Pairs of a path and an anchor, which may be empty."""
    targets = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def both_forms(text):
    return re.sub(r"--\[no-\]([\w-]+)", r"--\1 --no-\1", text)


def test_every_link_leads_somewhere():
    found = [(page, *link) for page in PAGES for link in links(page)]
    assert any(anchor for _, _, anchor in found)
    assert [f"{page.name}: {path.name}#{anchor}" for page, path, anchor in found
            if not path.exists() or anchor and anchor not in anchors(path)] == []


def test_the_readme_lists_every_page():
    assert set(DOCS.glob("*.md")) - {path for path, _ in links(README)} == set()


def test_the_source_that_the_manual_names_exists():
    named = {name for page in PAGES
             for name in re.findall(r"`((?:gossip|match|node|tools|tests)/[\w/.*-]*)", prose(page))}
    # It is made by the first finding.
    named.discard("tests/fuzz/findings/")
    assert named and [name for name in sorted(named) if not any(ROOT.glob(name))] == []


def test_the_manual_names_every_command_and_option(cluster):
    listing = cluster.offline.shoal("--help").stdout.partition("\nExample:")[0]
    commands = re.findall(r"^  (\w+(?: \w+)?)  ", listing, flags=re.MULTILINE)
    assert "queue set" in commands
    reference = (DOCS / "commands.md").read_text()
    assert [name for name in commands if not re.search(rf"`(shoal )?{name}\b", reference)] == []

    # Where the page of commands sends the reader for the options.
    further = {"agent": "agent.md", "queue set": "policy.md", "events": "json.md",
               "doctor": "operations.md", "sim": "simulator.md", "dashboard": "api.md",
               "token": "api.md", "token revoke": "api.md"}
    missing = []
    for name in commands:
        text = (DOCS / further.get(name, "commands.md")).read_text()
        known = COMMON_OPTIONS | set(re.findall(r"--[\w-]+", both_forms(text)))
        usage = cluster.offline.shoal(*name.split(), "--help").stdout
        options = re.findall(r"^  (?:-\w, )?(--[\w-]+)", usage, flags=re.MULTILINE)
        assert "--help" in options
        missing += [f"{name} {option}" for option in options if option not in known]
    assert missing == []
