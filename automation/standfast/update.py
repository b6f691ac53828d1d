"""Runs one Pulumi operation: hands it the driver's orders, and passes on what it reports."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pulumi_standfast import exchange
from pulumi_standfast.errors import Problem, StandfastError
from pulumi_standfast.events import Event
from pulumi_standfast.exchange import Orders
from standfast import locks
from standfast.stack import Program, Stack, State, translated

T = TypeVar("T")
NO_DOWNLOADS = {"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true"}


def run(
    stack: Stack, state: State, orders: Orders, operation: Callable[[Stack], T], emit: Callable[[Event], None]
) -> T:
    def attempt(env: dict[str, str]) -> T:
        return locks.past_dead_holders(stack, lambda: _run_once(stack, orders, operation, emit, env))

    # With the cloud SDKs installed, Pulumi would first download their plugins, a gigabyte that a local
    # stack never uses. A program that turns out to need a plugin is run again.
    if not state.needs_plugins:
        try:
            return attempt(NO_DOWNLOADS)
        except StandfastError as error:
            if "no resource plugin" not in str(error):
                raise
    return attempt({})


def _run_once(
    stack: Stack,
    orders: Orders,
    operation: Callable[[Stack], T],
    emit: Callable[[Event], None],
    env: dict[str, str],
) -> T:
    problems: list[Problem] = []

    def receive(event: Event) -> None:
        if event.problem is None:
            emit(event)
        elif event.problem not in problems:
            problems.append(event.problem)

    with tempfile.TemporaryDirectory(prefix="standfast-") as folder:
        Path(folder, exchange.ORDERS_FILE).write_text(orders.model_dump_json(), encoding="utf-8")
        inline = stack.workspace.program
        prepared = stack.with_env({**env, exchange.VARIABLE: folder}, inline and _with_folder(inline, folder))
        try:
            with _following(Path(folder, exchange.EVENTS_FILE), receive), translated():
                return operation(prepared)
        except StandfastError:
            if not problems:
                raise
            raise (
                problems[0].but(message="\n".join(problem.message for problem in problems)).error()
            ) from None


def _with_folder(program: Program, folder: str) -> Program:
    def run_program() -> object:
        exchange.FOLDER.set(folder)
        return program()

    return run_program


@contextmanager
def _following(path: Path, receive: Callable[[Event], None]) -> Iterator[None]:
    path.touch()
    over = threading.Event()
    failures: list[Exception] = []

    def follow() -> None:
        unfinished, last_round = b"", False
        with path.open("rb") as events:
            while not last_round:
                last_round = over.wait(0.05)
                *lines, unfinished = (unfinished + events.read()).split(b"\n")
                for line in lines:
                    try:
                        receive(Event.model_validate_json(line))
                    except Exception as failure:  # The caller's callback must not break off an update.
                        failures.append(failure)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        over.set()
        follower.join()
    if failures:
        raise failures[0]
