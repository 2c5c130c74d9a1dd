"""Branches, tags and stashes that a turn removed: finding them, keeping their commits, and bringing them back."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from loopmode.files.git import line, user_git
from loopmode.store.documents import Document
from loopmode.store.layout import SitePaths

STASH = "refs/stash"


@dataclass(frozen=True)
class Ref:
    name: str  # Every entry of the stash has the same.
    id: str
    message: str = ""  # Of an entry of the stash.
    lost_in: int = 0  # The iteration.
    place: str = ""  # Of a submodule's git folder, inside the main one.
    by_turn: bool = True  # Or else it went while no turn ran.

    def describe(self) -> str:
        where = f" in .git/{self.place.rstrip('/')}" if self.place else ""
        if self.name == STASH:
            return f'the stash "{self.message}"{where}'
        _, kind, name = self.name.split("/", 2)
        return f"the {'tag' if kind == 'tags' else 'branch'} {name}{where}"


@dataclass
class _LostRefs:
    refs: list[Ref] = field(default_factory=list)


def git_in(git_dir: Path, *args: str, input: bytes = b"", ok: Sequence[int] = (0,)) -> bytes:
    """Run git on this very git folder, whatever lies above it. A partial clone fetches nothing."""
    options = (f"--git-dir={git_dir}", f"--work-tree={git_dir}", "-c", "protocol.allow=never")
    return user_git(git_dir, *options, *args, input=input, ok=ok)


def read_refs(git_dir: Path) -> list[Ref]:
    """The branches, the tags and the stash's entries, oldest first. Raises OSError if git cannot read them."""
    listed = git_in(git_dir, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags", STASH)
    refs = [Ref(name, id) for name, id in (row.split(" ") for row in line(listed).split("\n") if row)]
    if any(ref.name == STASH for ref in refs):
        entries = git_in(git_dir, "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", STASH, "--")
        rows = [row.partition(" ") for row in line(entries).split("\n") if row]
        refs = [ref for ref in refs if ref.name != STASH] + [Ref(STASH, id, text) for id, _, text in reversed(rows)]
    return refs


def held(git_dir: Path, ids: Sequence[str]) -> set[str]:
    """Those of these objects that a git folder has."""
    answers = git_in(git_dir, "cat-file", "--batch-check", input="".join(f"{id}\n" for id in ids).encode())
    return {answer.split()[0] for answer in line(answers).splitlines() if not answer.endswith(" missing")}


def is_ancestor(git_dir: Path, old: str, new: str) -> bool:
    return line(git_in(git_dir, "merge-base", old, new, ok=(0, 1, 128))) == old


def keep_lost(paths: SitePaths, source: Path, lost: Sequence[Ref], survivors: Sequence[Ref]) -> None:
    """Record refs that were lost from one place, with a pack of what only they led to. `source` still has them."""
    packs = paths.lost_commits / lost[0].place
    packs.mkdir(parents=True, exist_ok=True)
    wanted = "".join([*(f"{ref.id}\n" for ref in lost), *(f"^{ref.id}\n" for ref in survivors)])
    pack = ("pack-objects", "-q", "--revs", "--non-empty", str(packs / "pack"))
    git_in(source / lost[0].place, *pack, input=wanted.encode())
    with Document(paths.lost_refs, _LostRefs).edit() as stored:
        stored.refs += [ref for ref in lost if ref not in stored.refs]


def bring_back_lost(paths: SitePaths, git_dir: Path, after: int) -> list[Ref]:
    """Make again the refs that turns removed after an iteration, and return them."""
    lost = Document(paths.lost_refs, _LostRefs).read().refs
    return _bring_back(paths, git_dir, [ref for ref in lost if ref.by_turn and ref.lost_in > after])


def bring_back_missing(paths: SitePaths, git_dir: Path) -> list[Ref]:
    """Make again the refs that went while no turn ran, and return them. Each comes back only once."""
    document = Document(paths.lost_refs, _LostRefs)
    made = _bring_back(paths, git_dir, [ref for ref in document.read().refs if not ref.by_turn])
    if places := {ref.place for ref in made}:
        with document.edit() as stored:
            stored.refs = [ref for ref in stored.refs if ref.by_turn or ref.place not in places]
    return made


def _bring_back(paths: SitePaths, git_dir: Path, lost: Sequence[Ref]) -> list[Ref]:
    made = []
    for place in sorted({ref.place for ref in lost if (git_dir / ref.place / "objects").is_dir()}):
        made += _make(paths.lost_commits / place, git_dir / place, [ref for ref in lost if ref.place == place])
    return made


def _make(packs: Path, git_dir: Path, lost: Sequence[Ref]) -> list[Ref]:
    """No ref that exists is moved."""
    (git_dir / "objects/pack").mkdir(exist_ok=True)
    for file in sorted(packs.glob("pack-*"), key=lambda file: file.suffix == ".idx"):
        if not (git_dir / "objects/pack" / file.name).exists():
            shutil.copy2(file, git_dir / "objects/pack")
    present, made = read_refs(git_dir), []
    for ref in lost:
        if ref.name != STASH and any(it.name == ref.name and it.id != ref.id for it in present):
            ref = replace(ref, name=f"{ref.name}-before-{ref.lost_in}")
        if not any(it.name == ref.name and (it.id == ref.id or ref.name != STASH) for it in present):
            git_in(git_dir, "update-ref", "--create-reflog", "-m", ref.message or "loop restore", ref.name, ref.id)
            present.append(ref)
            made.append(ref)
    return made
