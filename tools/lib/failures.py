"""Picks from the log of a part of CI what failed, and why, for those who see only its end.

usage: failures.py < LOG
"""
import re
import sys
from collections.abc import Iterator

MAX_FAILURES = 8
MAX_LINES = 5  # for each
MAX_COLUMNS = 300

CTEST_VERDICT = re.compile(r" *\d+/\d+ Test +#\d+: (\S+) \.* *(?:Passed|\**(.*?)) +[\d.]+ sec")
CTEST_OTHER = re.compile(r" +Start +\d+: |\d+% tests passed")
CMOCKA_MARK = re.compile(r"\[ *(RUN|OK|SKIPPED|FAILED|PASSED|=+) *\] (.*)")
PYTEST_TITLE = re.compile(r"_+ (\S*test_.*|ERROR .*) _+$")
PYTEST_PLACE = re.compile(r"\S+\.py:\d+: ?")
PYTEST_OTHER = re.compile(r"=+ .* =+$")
PYTEST_SECTION = re.compile(r"-+ .* -+$")
ALARM = re.compile(r"SUMMARY: \w+Sanitizer|runtime error: |: (error|warning): |:\d+:\d+: [EFW]\d")

Failure = tuple[str, list[str]]


def between(lines: list[str], start: int, *ends: re.Pattern[str]) -> list[str]:
    """The lines after the start, up to the first that one of the patterns matches."""
    for index in range(start + 1, len(lines)):
        if any(end.match(lines[index]) for end in ends):
            return lines[start + 1:index]
    return lines[start + 1:]


def alarms(lines: list[str]) -> list[str]:
    return [line for line in lines if ALARM.search(line)]


def gist(lines: list[str]) -> list[str]:
    lines = [line for line in lines if line.strip()]
    return lines if len(lines) <= MAX_LINES else alarms(lines) or lines[-MAX_LINES:]


def of_program(name: str, output: list[str]) -> list[Failure]:
    """A case that neither passed nor was skipped has failed, crashed or hung."""
    failures = []
    for index, line in enumerate(output):
        if (mark := CMOCKA_MARK.match(line)) and mark[1] == "RUN":
            said = between(output, index, CMOCKA_MARK)
            verdict = CMOCKA_MARK.match("".join(output[index + 1 + len(said):][:1]))
            if not verdict or verdict[1] not in ("OK", "SKIPPED"):
                failures.append((f"{name} {mark[2]}", gist(said)))
    return failures or [(name, gist(output))]


def of_ctest(lines: list[str]) -> Iterator[Failure]:
    for index, line in enumerate(lines):
        if (verdict := CTEST_VERDICT.match(line)) and verdict[2]:
            yield from of_program(f"{verdict[1]} ({verdict[2]})",
                                  between(lines, index, CTEST_VERDICT, CTEST_OTHER))


def of_pytest(lines: list[str]) -> Iterator[Failure]:
    for index, line in enumerate(lines):
        if title := PYTEST_TITLE.match(line):
            whole = between(lines, index, PYTEST_TITLE, PYTEST_OTHER)
            trace = between([line, *whole], 0, PYTEST_SECTION)
            places = [place[0].rstrip(": ") for place in map(PYTEST_PLACE.match, trace) if place]
            errors = [text[1:].strip() for text in trace if text.startswith("E ")]
            yield (f"{title[1]}, at {', '.join(places)}",
                   [*alarms(whole)[:1], *filter(None, errors)])


def summarise(log: str) -> Iterator[str]:
    lines = log.splitlines()
    failures = [*of_ctest(lines), *of_pytest(lines)]
    if not failures:
        yield from (alarms(lines) or lines[-2 * MAX_LINES:])[:2 * MAX_LINES]
    for name, reasons in failures[:MAX_FAILURES]:
        yield name
        yield from (f"    {reason}" for reason in reasons[:MAX_LINES])
    if len(failures) > MAX_FAILURES:
        yield f"and {len(failures) - MAX_FAILURES} more"


if __name__ == "__main__":
    for text in summarise(sys.stdin.buffer.read().decode(errors="replace")):
        sys.stdout.buffer.write(f"{text[:MAX_COLUMNS]}\n".encode())
