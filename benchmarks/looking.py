"""Times the lists, the metrics and the live page on a ledger from `benchmarks.large`.

python -m benchmarks.looking URL [--screenshots DIRECTORY]
"""

import argparse
import os
import statistics
import time
from pathlib import Path

from benchmarks.operations import run
from settlement import Ledger
from settlement.ui import create_app
from tests.support.browser import chromium, served

COMMANDS = (
    "tasks",
    "tasks --outcome failed --since 1h",
    "tasks --prefix chat-7 --target crawl --until 2d",
    "agents --state new",
    "doctor --older-than 30d",
    "metrics",
)
PAGES = {
    "overview": ("?range=1h", ".charts"),
    "week": ("?range=7d", ".charts"),
    "failures": ("tasks?outcome=failed", "td"),
    "agent": ("agent?name=chat-1", ".row"),
}


def show(label, seconds):
    print(f"{label:60}{seconds:8.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url")
    parser.add_argument("--screenshots", type=Path)
    options = parser.parse_args()
    os.environ["SETTLEMENT_DB"] = options.url
    for command in COMMANDS:
        runs = [run(*command.split(), keep=False) for _ in range(3)]
        show(f"settlement {command}", statistics.median(each.seconds for each in runs))
    with Ledger(options.url, create=False) as ledger:
        for label in ("first scrape", "later scrape"):
            start = time.perf_counter()
            ledger.audit.metrics().prometheus()
            show(label, time.perf_counter() - start)
        with served(create_app(ledger)) as address, chromium() as browser:
            page = browser.new_page()
            for name, (path, shown) in PAGES.items():
                start = time.perf_counter()
                page.goto(f"{address}/{path}")
                page.locator(shown).first.wait_for()
                show(f"/{path} in Chromium", time.perf_counter() - start)
                if options.screenshots:
                    page.screenshot(path=options.screenshots / f"{name}.png", full_page=True)


if __name__ == "__main__":
    main()
