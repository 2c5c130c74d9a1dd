"""An agent's process, and the standby that boots while another turn runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from loopmode.agents.base import Adapter, CloseInput, Command, Output, Send
from loopmode.core.events import Event
from loopmode.process.spawn import Child, Exit, Spawner, Stderr, Stdout
from loopmode.store.documents import write_atomically

STDERR_TAIL_BYTES = 4000


@dataclass(frozen=True)
class ProcessSpec:
    """All that a booted process depends on."""

    command: Command
    handshake: list[Output]
    environment: Mapping[str, str]
    folder: str
    pty: bool

    @classmethod
    def of(cls, adapter: Adapter, prompt: str, *, pty: bool) -> "ProcessSpec":
        launch = adapter.launch
        return cls(adapter.command(prompt), adapter.boot(), launch.environment, str(launch.folder), pty)


@dataclass
class Agent:
    """A running agent: its process, and the adapter that translates its output into events."""

    adapter: Adapter
    process_spec: ProcessSpec
    child: Child
    exit_code: int | None = None
    stderr_tail: bytes = b""
    _unread: list[Stdout | Stderr | Exit] = field(default_factory=list)

    @classmethod
    def boot(cls, spawner: Spawner, adapter: Adapter, process_spec: ProcessSpec) -> "Agent":
        for path, content in process_spec.command.files.items():
            write_atomically(path, content.encode(errors="replace"), durable=False)
        env = {**process_spec.environment, **process_spec.command.env}
        child = spawner.spawn(process_spec.command.argv, cwd=adapter.launch.folder, env=env, pty=process_spec.pty)
        agent = cls(adapter, process_spec, child)
        agent.perform(process_spec.handshake)
        return agent

    def perform(self, outputs: Iterable[Output]) -> list[Event]:
        """Carry out what the adapter wants done to the process, and return the rest."""
        found: list[Event] = []
        for output in outputs:
            if isinstance(output, Send):
                self.child.send(output.data)
            elif isinstance(output, CloseInput):
                self.child.close_input()
            else:
                found.append(output)
        return found

    def poll(self, timeout: float, wake: Sequence[int]) -> list[Stdout | Stderr | Exit]:
        unread, self._unread = self._unread, []
        return unread or self.child.poll(timeout, wake)

    def translate(self, pieces: Iterable[Stdout | Stderr | Exit]) -> Iterator[Event]:
        for piece in pieces:
            if isinstance(piece, Stdout):
                yield from self.perform(self.adapter.feed(piece.data))
            elif isinstance(piece, Stderr):
                self.stderr_tail = (self.stderr_tail + piece.data)[-STDERR_TAIL_BYTES:]
                yield from self.perform(self.adapter.feed_stderr(piece.data))
            else:
                self.exit_code = piece.code
                yield from self.perform(self.adapter.feed(b""))
                yield from self.perform(self.adapter.exited(piece.code))

    def is_alive(self) -> bool:
        self._unread += self.child.poll(0)
        return not any(isinstance(piece, Exit) for piece in self._unread)


@contextmanager
def without_placeholders(adapter: Adapter) -> Iterator[None]:
    """Remove the empty folders that the agent makes during the block."""
    absent = [path for path in adapter.placeholders if not path.exists()]
    try:
        yield
    finally:
        for path in absent:
            with suppress(OSError):  # It was never made, or it now holds someone's files.
                path.rmdir()


class Standby:
    """Processes that are booted early. Each opens no conversation until its turn, so it reads nothing stale.

    A process's environment is fixed when it boots. So there is one, or two while the next turn's task is not yet known.
    """

    def __init__(self, spawner: Spawner) -> None:
        self._spawner = spawner
        self._agents: list[Agent] = []

    def prepare(self, adapters: Sequence[Adapter], *, pty: bool) -> None:
        """Boot a process for each adapter. Unused ones are ended here, where no turn has to wait for that."""
        wanted = [ProcessSpec.of(adapter, "", pty=pty) for adapter in adapters]
        if wanted != [agent.process_spec for agent in self._agents]:
            self.discard()
            for adapter, process_spec in zip(adapters, wanted, strict=True):
                self._agents.append(Agent.boot(self._spawner, adapter, process_spec))

    def take(self, adapter: Adapter, prompt: str, *, pty: bool) -> Agent:
        """Return a standby that is just what this turn needs, and otherwise a new process."""
        process_spec = ProcessSpec.of(adapter, prompt, pty=pty)
        for place, agent in enumerate(self._agents):
            if agent.process_spec == process_spec and agent.is_alive():
                agent.adapter = adapter
                return self._agents.pop(place)
        self.discard()
        return Agent.boot(self._spawner, adapter, process_spec)

    def discard(self) -> None:
        while self._agents:
            self._agents.pop().child.end()
