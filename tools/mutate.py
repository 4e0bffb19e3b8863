"""Mutation testing: how many small wrong edits of the rules do the pure tests notice?

    python tools/mutate.py [--sample N] [FILE ...]

It uses one core and edits no file. Each mutant lives in a fork, which runs only the tests that
reach it, quickest first, and stops at the first failure.
"""

import argparse
import gc
import os
import pickle
import random
import resource
import sys
import time
import traceback
from collections import Counter
from contextlib import redirect_stderr
from importlib.machinery import SourceFileLoader
from io import StringIO
from pathlib import Path
from types import CodeType, FunctionType

import pytest
from _pytest.runner import runtestprotocol
from hypothesis import HealthCheck, Phase, given, settings, strategies as st
from mutants import mutants
from pydantic import create_model

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("projections", "settlement/domain")
TESTS = "tests/rules"
LEFT_OUT = "not (histories_reach or no_driver or published_schema)"  # Slow, and about no rule.
GOAL = 0.95
CPU_SECONDS, MEMORY = 30, 2 << 30


def in_fork(work, *arguments):
    """What `work` returns in a child process; None if a signal ends the child."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            with open(writer, "wb") as pipe:
                pickle.dump(work(*arguments), pipe)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) > 0:
        sys.exit("a fork failed for a reason that is no mutant's")
    return pickle.loads(answer) if answer else None


def with_tests(paths, work):
    """Collect tests, and return what `work` makes of them; None if they cannot be collected."""
    answers = [None]

    class Plugin:
        def pytest_runtestloop(self, session):
            if not session.testsfailed:
                gc.freeze()  # Or each fork's collector would copy the whole heap.
                answers.append(work(session.items))
            return True

    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    options = [
        "-s",
        "--tb=no",
        "--assert=plain",
        "--disable-plugin-autoload",
        "--confcutdir",
        TESTS,
    ]
    pytest.main([*options, "-k", LEFT_OUT, "-p", "no:cacheprovider", *paths], plugins=[Plugin()])
    return answers[-1]


def passes(test):
    return not any(report.failed for report in runtestprotocol(test, log=False))


def trace(tests):
    """For each test, quickest first, the lines that it runs in each file."""
    watched, found = tuple(str(ROOT / package) for package in PACKAGES), []

    def tracer(frame, *_):
        if not (file := frame.f_code.co_filename).startswith(watched):
            return None
        lines.setdefault(file, set()).add(frame.f_lineno)
        return tracer

    for test in tests:
        lines, start = {}, time.process_time()
        sys.settrace(tracer)
        if not passes(test):
            print(f"{test.nodeid} fails with no mutant", file=sys.stderr)
            return None
        found.append((time.process_time() - start, test.nodeid, lines))
    return {name: lines for _, name, lines in sorted(found)}


def limit_resources():
    """A mutant that never ends or eats all memory counts as noticed."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))


def codes(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


def reaching(mutant, coverage):
    file, statement = str(mutant.path.resolve()), set(mutant.lines)
    return [
        name for name, lines in coverage.items() if not statement.isdisjoint(lines.get(file, ()))
    ]


def survivors_in_functions(chosen, coverage):
    """These need no new import: the function's code is swapped under the collected tests."""

    def survives(mutant, function, tests):
        limit_resources()
        name = function.__code__.co_qualname
        (function.__code__,) = [
            c for c in codes(mutant.compile(whole=False)) if c.co_qualname == name
        ]
        return all(map(passes, tests))

    def run(tests):
        gc.unfreeze()
        live = [each for each in gc.get_objects() if type(each) is FunctionType]
        functions = {(f.__code__.co_filename, f.__code__.co_qualname): f for f in live}
        gc.freeze()
        by_name, alive = {test.nodeid: test for test in tests}, []
        for number, mutant in chosen.items():
            function = functions[str(mutant.path.resolve()), mutant.function]
            if in_fork(
                survives, mutant, function, [by_name[n] for n in reaching(mutant, coverage)]
            ):
                print(mutant, file=sys.stderr)
                alive.append(number)
        return alive

    return with_tests([TESTS], run)


def survives_import(mutant, coverage):
    """What may run on import, such as constants and defaults, needs the tests collected anew."""
    file, code = str(mutant.path.resolve()), mutant.compile(whole=True)
    get_code = SourceFileLoader.get_code
    SourceFileLoader.get_code = lambda self, name: (
        code if self.path == file else get_code(self, name)
    )
    limit_resources()
    order = {name: number for number, name in enumerate(coverage)}
    with redirect_stderr(StringIO()):  # Pytest reports there each import that a mutant breaks.
        return with_tests(
            [TESTS], lambda tests: all(map(passes, sorted(tests, key=lambda t: order[t.nodeid])))
        )


def warm_up():
    """Pay once, and not in each fork, for what the libraries load on first use."""
    create_model("Model", field=(int, 0))().model_dump_json()
    given(st.text(st.characters()))(lambda text: None)()


def report(every, alive):
    for group in (lambda mutant: str(mutant.path), lambda mutant: mutant.operator):
        missed = Counter(map(group, alive))
        print()
        for name, count in sorted(Counter(map(group, every)).items()):
            print(f"{name:40} {count - missed[name]:5} of {count:5}")
    share = 1 - len(alive) / len(every)
    print(f"\nkilled {len(every) - len(alive)} of {len(every)} mutants: {share:.1%}")
    return share


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--sample", type=int, help="try only so many, picked with a fixed seed")
    options = parser.parse_args()
    named = [file.resolve().relative_to(ROOT) for file in options.files]
    os.chdir(ROOT)
    sys.path.insert(0, str(ROOT))
    settings.register_profile(
        "mutation",
        max_examples=5,
        derandomize=True,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("mutation")
    warm_up()
    paths = named or [path for package in PACKAGES for path in sorted(Path(package).rglob("*.py"))]
    every = [mutant for path in paths for mutant in mutants(path)]
    if options.sample:
        every = random.Random(0).sample(every, min(options.sample, len(every)))
    if not (coverage := in_fork(with_tests, [TESTS], trace)):
        sys.exit(f"{TESTS} must pass before mutants are tried")
    print(f"trying {len(every)} mutants; these survive:", file=sys.stderr)
    in_functions = {
        number: mutant
        for number, mutant in enumerate(every)
        if mutant.function and reaching(mutant, coverage)
    }
    alive = set(in_fork(survivors_in_functions, in_functions, coverage))
    for number, mutant in enumerate(every):
        if number not in in_functions and in_fork(survives_import, mutant, coverage):
            print(mutant, file=sys.stderr)
            alive.add(number)
    sys.exit(report(every, [every[number] for number in sorted(alive)]) < GOAL)


if __name__ == "__main__":
    main()
