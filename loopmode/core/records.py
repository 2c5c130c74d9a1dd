"""The lines of `log.jsonl`. State, views, stats and hooks all read these, and nothing else.

An iteration is three records: `turn`, `turn_end`, then `iteration`. A turn that does not count has no third, or an
`error` in its place.
"""

import dataclasses
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from loopmode.core.counts import Counts
from loopmode.core.events import FailureClass
from loopmode.core.formats import FORMAT_VERSION, require_known_format

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FAULT, SETUP_FAULT, UNFINISHED = 1, 2, 3  # Exit codes: a fault in `loop`, one in the setup, and a goal not reached.
T = TypeVar("T")

Verbatim = Annotated[str, "verbatim"]  # A name or an id that is read back. All other text is masked in the log.
Phase = Literal["new", "preparing", "working", "checking", "waiting", "paused", "stopped", "interrupted", "done"]
Role = Literal["prepare", "run", "rescue", "verify", "checkpoint"]
CheckStatus = Literal["pass", "fail", "error"]
Outcome = Literal["progress", "regression", "stuck", "no_change"]
Reason = Literal[  # In the order in which the log names them.
    "operator", "verify", "rescue", "reset", "regression", "stuck", "recover",
    "check_failed", "unblock", "improve", "audit", "first", "continue",
]  # fmt: skip
Lane = Literal["steer", "follow_up"]
Alert = Literal["stuck", "fatal", "check", "disk", "blocked", "sandbox"]
Mechanism = Literal["bubblewrap", "landlock", "none"]  # What enforces the sandbox, the strongest first.
Cut = Literal["runaway", "guardian", "timeout", "steer", "stop", "crash"]


@dataclass(frozen=True)
class Alarm:
    kind: Verbatim
    evidence: str  # One short line, fit for a prompt. It never holds the repetition at length.


@dataclass(frozen=True)
class Failure:
    kind: FailureClass
    message: str
    reset_at: float | None = None  # When a limit is said to end, in seconds since the epoch.
    fix: str = ""  # What a person should do about a fatal one.
    unexplained: bool = False  # Nothing says what kind it is. It counts as transient unless it repeats.


@dataclass(frozen=True)
class Claim:
    """A line of a reply about a spec: `SPEC: text` adds one, and `SPEC_MET: ID evidence` closes one."""

    marker: Literal["SPEC", "SPEC_MET"]
    text: str


@dataclass(frozen=True, kw_only=True)
class Spend:
    """Tokens and money spent. None is unknown, not zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


@dataclass(frozen=True, kw_only=True)
class Check:
    """One result of the check. `check` is None when the run has no check."""

    check: CheckStatus | None = None
    score: float | None = None
    check_detail: str = ""  # "exit 1", "timed out after 2m", or why a score was not read.
    check_output: str = ""  # Its end.
    check_seconds: float = 0  # Of all its runs on these files.
    counts: Counts | None = None  # From the tools' own summaries, whether or not they give the score.
    score_source: Verbatim | None = None  # "regex", "SCORE", "METRIC name", "hyperfine" or "counts".

    @property
    def is_counted(self) -> bool:
        """Whether the score is only a count of tests or problems."""
        return self.score_source == "counts"


@dataclass(frozen=True, kw_only=True)
class Noise:
    """What running the check again on the same files has shown."""

    differences: tuple[float, ...] = ()  # Between one score and the next, for the latest repeats.
    flaky: bool = False  # The same files have both passed and failed.
    repeated_at: int = 0  # The iteration of the latest repeat.
    seconds: float = 0  # Spent on repeats.

    @property
    def is_noisy(self) -> bool:
        return self.flaky or any(self.differences)


@dataclass(frozen=True, kw_only=True)
class Goal:
    """The first record of a run."""

    goal: str
    run: Verbatim  # Names the run in the archive.
    from_file: bool = False  # The goal is the goal file.
    old_notes: bool = False  # The notes were written for an earlier goal.


@dataclass(frozen=True, kw_only=True)
class Amended:
    """The operator reworded the goal, and the run goes on."""

    goal: str
    from_file: bool = False


@dataclass(frozen=True, kw_only=True)
class TaskList:
    """The goal file changed, or the number of its tasks that are done. The tasks themselves are specs."""

    done: int = 0
    total: int = 0
    title: str | None = None  # The file's.
    digest: Verbatim | None = None  # Of its text, apart from the ticks.
    problem: str | None = None  # Why its tasks cannot be read.

    @property
    def has_open(self) -> bool:
        return self.done < self.total

    @property
    def is_finished(self) -> bool:
        return 0 < self.total == self.done


@dataclass(frozen=True, kw_only=True)
class Start:
    """A runner took the folder."""

    pid: int
    agent: Verbatim
    model: str | None = None
    preparing: bool = False
    resumed: bool = False
    unattended: bool = False  # Nobody is there to fix a setup fault.
    renews_patience: bool = False
    folder: Verbatim = ""  # Where the agent works: the project, or its worktree.
    program: Verbatim = ""  # The agent's full path, for a restart that has another PATH.
    steers: bool = False
    sandbox: Mechanism = "none"
    minimize: bool = False
    about: dict[str, str] = dataclasses.field(default_factory=dict)  # What `start` announces, by label.


@dataclass(frozen=True, kw_only=True)
class Baseline(Check):
    """The check before the first turn."""

    iteration: int = 0
    noise: Noise | None = None
    tree: Verbatim
    scale: Verbatim = ""  # Scores are comparable only while this stays the same.
    check_writes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Recheck(Check):
    """The check between turns, because the files or the check were changed, or to measure the best again."""

    noise: Noise | None = None
    tree: Verbatim
    scale: Verbatim = ""
    new_best: bool = False
    remeasured: bool = False  # The files are the best's, and this result replaces the one that they had.


@dataclass(frozen=True, kw_only=True)
class Swap:
    """The files from before a turn are about to be swapped in to be measured or, once `over`, are out again."""

    iteration: int
    candidate: Verbatim  # The snapshot to come back to.
    over: bool = False


@dataclass(frozen=True, kw_only=True)
class CheckDown:
    """The check fails on the files from before the turn too, so the turn is judged after a wait."""

    iteration: int
    message: str
    wait_seconds: float


@dataclass(frozen=True, kw_only=True)
class Restored:
    """`loop restore` went back to an iteration, and to the best as it was then."""

    iteration: int
    scale: Verbatim | None
    best: Check
    best_iteration: int | None
    best_tree: Verbatim


@dataclass(frozen=True, kw_only=True)
class TurnStart:
    """A turn began."""

    iteration: int
    reasons: tuple[Reason, ...] = ()
    role: Role = "run"
    agent: Verbatim
    model: str | None = None
    fallback: bool = False
    before: Verbatim = ""  # Snapshot.
    head: Verbatim | None = None  # The user's HEAD, which shows whether the agent committed.
    task: str | None = None  # The text of the plan's task that it was given.
    task_id: Verbatim | None = None  # That task's spec.


@dataclass(frozen=True, kw_only=True)
class TurnEnd(Spend):
    """A turn ended, in whatever way. These and the checkpoints add up to the run's spend."""

    iteration: int
    model: str | None = None  # As the agent resolved it.
    after: Verbatim = ""  # Snapshot.
    seconds: float = 0
    reply: str = ""  # The end of the final reply.
    subject: str = ""  # Its first line, for a commit.
    markers: dict[str, str] = dataclasses.field(default_factory=dict)  # "LOOP_DONE" -> the rest of its line.
    claims: tuple[Claim, ...] = ()
    tool_calls: int | None = None
    results_digest: Verbatim | None = None
    alarms: tuple[Alarm, ...] = ()
    cut: Cut | None = None
    truncated: Literal["length", "starved"] | None = None
    continuations: int = 0  # Replies that were cut at the output limit and continued within the turn.
    failure: Failure | None = None
    conversation: Verbatim | None = None
    context_share: float | None = None  # How much of the model's window the conversation fills, from 0 to 1.
    put_back: tuple[str, ...] = ()  # Protected files that the turn had changed.

    @property
    def ran_its_course(self) -> bool:
        """It neither failed nor was interrupted from outside, so it is an iteration even if it changed no file."""
        return self.failure is None and self.cut not in ("steer", "stop", "crash")


@dataclass(frozen=True, kw_only=True)
class Iteration(Check, Spend):
    """Exactly one for each iteration. Its spend repeats that of its `turn_end`."""

    iteration: int
    reason: Reason
    outcome: Outcome
    agent: Verbatim
    model: str | None = None
    task: str | None = None  # As on its `turn`.
    new_best: bool = False
    regression: str | None = None  # What got worse.
    stuck_streak: int = 0
    alarms: tuple[Alarm, ...] = ()
    reverted: bool = False
    summary: str = ""
    files_changed: int = 0
    files: tuple[str, ...] = ()  # The first few.
    tool_calls: int | None = None
    seconds: float = 0  # The turn and its check.
    before: Verbatim = ""
    after: Verbatim = ""  # The files as the turn left them, even if it was reverted.
    checked: Verbatim = ""  # The files that the check saw.
    tree: Verbatim = ""  # The files once the check, and any revert, were done.
    fingerprint: Verbatim = ""  # Of the work alone; see `files.fingerprint`.
    check_writes: tuple[str, ...] = ()
    idle: bool = False  # It changed nothing that counts as work.
    needs_recheck: bool = False  # Someone else may have edited a file during the check.
    rewritten: bool = False  # A file that the turn changed was changed again during the check.
    noise: Noise | None = None  # If the check was repeated.
    doubtful: tuple[str, ...] | None = None  # Its changes that call for a review.
    added_tests: dict[Verbatim, Verbatim] = dataclasses.field(default_factory=dict)  # Path -> entry.
    edited_tests: tuple[str, ...] = ()  # In the whole run.
    changed_programs: tuple[str, ...] = ()  # For a new best: what the check runs, and turns have changed.
    blocked: str | None = None  # The rest of a LOOP_BLOCKED line.
    commit: Verbatim | None = None
    commit_refused: str | None = None
    next: tuple[Reason, ...] = ()  # What this iteration asks of the next turn.
    done: bool = False
    wait_seconds: float = 0


@dataclass(frozen=True, kw_only=True)
class Failed:
    """A failed turn, and the wait that follows."""

    iteration: int
    kind: FailureClass  # Written as `class`.
    message: str
    wait_seconds: float
    reset_at: float | None = None
    fallback_for: float | None = None  # Seconds for which the fallback takes over.
    fix: str = ""
    repeats: int = 0  # Times in a row that this unexplained failure has come.


@dataclass(frozen=True, kw_only=True)
class Dropped:
    """A turn that neither failed nor counts: it was interrupted before it changed a file."""

    iteration: int


@dataclass(frozen=True, kw_only=True)
class Steering:
    """A queued row was handed to the agent or, for a command, carried out."""

    iteration: int
    row: int
    lane: Literal["steer", "follow_up", "command"]
    text: str


@dataclass(frozen=True, kw_only=True)
class Checkpoint(Spend):
    """`start` and `end` bracket one writer call, with its spend at the end. `saved` puts a checkpoint in force."""

    stage: Literal["start", "end", "saved"]
    iteration: int  # The last one that it covers.
    model: str | None = None
    seconds: float = 0
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class Compaction:
    """The next turn starts a new conversation."""

    why: str


@dataclass(frozen=True, kw_only=True)
class Reload:
    """The operator's reload, or why it was refused. `doubtful` files may hold the agent's edit, and get a review."""

    message: str
    refused: bool = False
    doubtful: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Retry:
    """The operator cut a wait short."""


@dataclass(frozen=True, kw_only=True)
class ClockJump:
    """The runner was suspended, or the clock was set. The jump is no running time, and is negative if backwards."""

    jump_seconds: float


@dataclass(frozen=True, kw_only=True)
class Notice:
    """Anything else that the operator was told. One with an `alert` also goes to the hooks."""

    message: str
    alert: Alert | None = None


@dataclass(frozen=True, kw_only=True)
class Stop:
    """The runner let go of the folder, and why."""

    phase: Literal["new", "paused", "stopped", "interrupted", "done"]
    reason: str
    exit_code: int = 0
    budget: Verbatim | None = None  # The flag whose budget is used up.
    worktree: Verbatim | None = None  # The folder that holds the work, if that is not the project.
    edited_tests: tuple[str, ...] = ()

    @property
    def is_crash(self) -> bool:
        """Whether the runner ended without tidying up."""
        return self.exit_code == FAULT

    @property
    def is_fault(self) -> bool:
        return self.exit_code in (FAULT, SETUP_FAULT)


Record = (
    Goal | Amended | TaskList | Start | Baseline | Recheck | TurnStart | TurnEnd | Iteration | Failed | Dropped
    | Swap | CheckDown | Restored | Steering | Checkpoint | Compaction | Reload | Retry | ClockJump | Notice | Stop
)  # fmt: skip

EVENTS: dict[str, type[Record]] = {
    "goal": Goal, "start": Start, "baseline": Baseline, "recheck": Recheck, "turn": TurnStart, "turn_end": TurnEnd,
    "iteration": Iteration, "error": Failed, "dropped": Dropped, "steering": Steering, "checkpoint": Checkpoint,
    "compaction": Compaction, "reload": Reload, "retry": Retry, "notice": Notice, "stop": Stop,
    "swap": Swap, "check_down": CheckDown, "restored": Restored, "clock": ClockJump,
    "amended": Amended, "tasks": TaskList,
}  # fmt: skip
_NAMES = {kind: name for name, kind in EVENTS.items()}


@dataclass(frozen=True)
class Entry:
    """A record, and when it was written, in seconds since the epoch."""

    time: float
    record: Record


_codecs: dict[type, "TypeAdapter[Any]"] = {}


def codec(kind: type[T]) -> "TypeAdapter[T]":
    """The validator for a dataclass. Building one takes milliseconds, so each is built on first use."""
    if kind not in _codecs:
        from pydantic import TypeAdapter

        _codecs[kind] = TypeAdapter(kind)
    return _codecs[kind]


def timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_fields(entry: Entry) -> dict[str, Any]:
    fields = {("class" if name == "kind" else name): value for name, value in vars(entry.record).items()}
    return {"v": FORMAT_VERSION, "ts": timestamp(entry.time), "event": _NAMES[type(entry.record)], **fields}


def encode(entry: Entry) -> bytes:
    return json.dumps(to_fields(entry), default=vars, separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> Entry | None:
    """Read one line of the log. Gives None for a damaged line, or an event that this version does not know."""
    try:
        fields = json.loads(line, parse_constant=int)  # Which refuses NaN and Infinity.
        require_known_format(fields.get("v"))
        record = codec(EVENTS[fields["event"]]).validate_python({**fields, "kind": fields.get("class")})
        return Entry(datetime.fromisoformat(fields["ts"]).timestamp(), record)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
