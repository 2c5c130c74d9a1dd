"""Delivers alerts to `--on-event` and `--notify`. Whatever they do, the run goes on unchanged."""

import importlib.util
import json
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from loopmode.core.durations import show_duration
from loopmode.core.errors import UsageError
from loopmode.core.records import Entry
from loopmode.core.settings import Settings
from loopmode.core.text import head, one_line
from loopmode.notify.alerts import AlertPicker
from loopmode.process.background import Background
from loopmode.process.spawn import Finished, Spawner, Stderr, Stdout, run, shell

DELIVERY_SECONDS = 30.0
CLOSING_SECONDS = 5.0  # For whatever is undelivered when the run ends.
_SENDER = (sys.executable, "-P", str(Path(__file__).with_name("apprise_sender.py")))
Alert = dict[str, Any]


def validate(settings: Settings) -> None:
    """Raise UsageError unless Apprise is installed and can read every `--notify` URL."""
    if not settings.notify:
        return
    if importlib.util.find_spec("apprise") is None:
        raise UsageError(
            "--notify needs Apprise, the loopmode[notify] extra. Add it with `pipx inject loopmode apprise`, or with "
            "`pip install apprise` in loop's virtual environment, or use --on-event."
        )
    with Spawner("notify") as spawner:
        refused = _Delivery(spawner, Path("/"), os.environ).to_apprise(settings.notify)
    if refused:
        raise UsageError(f"Apprise cannot read {refused}. It takes URLs such as ntfy://TOPIC or json://HOST/PATH.")


class _Delivery:
    """Runs the hook or the Apprise sender. Each method returns what went wrong, if anything.

    A URL is a secret, so it is named by its position.
    """

    def __init__(self, spawner: Spawner, folder: Path, env: Mapping[str, str]) -> None:
        self.cancelled = False
        self._spawner, self._folder, self._env = spawner, folder, env

    def to_hook(self, command: str, alert: Alert) -> str | None:
        finished = self._run(shell(command), alert, lambda _: None)
        if finished.timed_out:
            return f"was still running after {show_duration(DELIVERY_SECONDS)}"
        return f"failed with exit {finished.code}" if finished.code else None

    def to_apprise(self, urls: Sequence[str], **message: str) -> str | None:
        printed: list[Stdout | Stderr] = []
        finished = self._run(_SENDER, {"urls": urls, **message}, printed.append)
        words = b"".join(piece.data for piece in printed if isinstance(piece, Stdout)).split()
        if failed := [word.decode() for word in words if word.isdigit()]:
            return f"--notify URL number {', '.join(failed)}"
        return None if finished.code == 0 else "the --notify URLs"

    def _run(self, argv: Sequence[str], message: object, on_output: Callable[[Stdout | Stderr], None]) -> Finished:
        return run(
            self._spawner,
            argv,
            cwd=self._folder,
            env=self._env,
            timeout=DELIVERY_SECONDS,
            input=json.dumps(message, default=vars).encode() + b"\n",
            on_output=on_output,
            cancelled=lambda: self.cancelled,
        )


class Alerts:
    """Delivers the alerts of log entries. The hook and Apprise each have a thread, so neither waits for the other."""

    def __init__(
        self,
        spawner: Spawner,
        settings: Callable[[], Settings],
        *,
        folder: Path,
        env: Mapping[str, str],
        goal: str,
        notice: Callable[[str], None],
    ) -> None:
        self._settings = settings
        self._about = {"goal": head(goal, 500), "folder": str(folder)}
        self._notice = notice
        self._noticed: set[str] = set()
        self._picker = AlertPicker()
        self._delivery = _Delivery(spawner, folder, env)
        self._hooks: Background[tuple[str, Alert]] = Background(self._run_hook, self._hook_failed)
        self._notifications: Background[tuple[Sequence[str], Alert]] = Background(self._notify, self._notify_failed)

    def __call__(self, entry: Entry) -> None:
        for picked in self._picker.pick(entry):
            settings, alert = self._settings(), {**picked, **self._about}
            if settings.on_event:
                self._hooks.put((settings.on_event, alert))
            if settings.notify:
                self._notifications.put((settings.notify, alert))

    def close(self) -> None:
        for seconds in (CLOSING_SECONDS, DELIVERY_SECONDS):  # First to deliver, then for a cancelled child to end.
            deadline = time.monotonic() + seconds
            for worker in (self._hooks, self._notifications):
                worker.close(deadline - time.monotonic())
            self._delivery.cancelled = True

    def _run_hook(self, item: tuple[str, Alert]) -> None:
        if problem := self._delivery.to_hook(*item):
            self._say_once(f"The --on-event command {problem}.")

    def _notify(self, item: tuple[Sequence[str], Alert]) -> None:
        urls, alert = item
        title = f"loop: {alert['event']} in {Path(alert['folder']).name}"
        body = f"{one_line(alert['message'], 1000)}\nGoal: {one_line(alert['goal'])}"
        if failed := self._delivery.to_apprise(urls, title=title, body=body):
            self._say_once(f"A notification could not be sent to {failed}.")

    def _hook_failed(self, error: Exception) -> None:
        self._say_once(f"The --on-event command could not be run: {error}")

    def _notify_failed(self, error: Exception) -> None:
        self._say_once(f"A notification could not be sent: {error}")

    def _say_once(self, message: str) -> None:
        if message not in self._noticed and not self._delivery.cancelled:
            self._noticed.add(message)
            self._notice(message)
