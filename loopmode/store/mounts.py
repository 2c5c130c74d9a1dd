"""Tells whether a folder will outlive the project, from the file systems that the two are on."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_IN_MEMORY = ("tmpfs", "ramfs")
_LAYERED = ("overlay", "fuse-overlayfs", "fuse.fuse-overlayfs", "aufs")
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")


@dataclass(frozen=True)
class Mount:
    point: Path
    kind: str


def outlives(folder: Path, project: Path) -> bool:
    """Whether `folder` lasts as long as the project. It does not if it goes with a container, or at a reboot."""
    mounts = []
    with suppress(FileNotFoundError):  # Only Linux has the table, and only Linux has containers.
        mounts = parse(os.fsdecode(Path("/proc/self/mountinfo").read_bytes()))
    in_container = "container" in os.environ or any(map(os.path.exists, _CONTAINER_MARKS))
    return lasts_as_long(_mount_of(folder, mounts), _mount_of(project, mounts), in_container=in_container)


def lasts_as_long(mount: Mount, project: Mount, *, in_container: bool) -> bool:
    if mount == project:
        return True
    if mount.kind in _IN_MEMORY:
        return False
    is_containers_layer = mount.kind in _LAYERED or (in_container and mount.point == Path("/"))
    return not is_containers_layer or project.kind in _IN_MEMORY


def parse(mountinfo: str) -> list[Mount]:
    mounts = []
    for line in filter(None, mountinfo.split("\n")):
        before, _, after = line.partition(" - ")
        point = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), before.split(" ")[4])
        mounts.append(Mount(Path(point), after.split(" ")[0]))
    return mounts


def _mount_of(path: Path, mounts: Iterable[Mount]) -> Mount:
    """The deepest mount above a path. Of several at one point, the last hides the others."""
    path = path.resolve()
    above = [Mount(Path("/"), ""), *(mount for mount in mounts if path.is_relative_to(mount.point))]
    return max(reversed(above), key=lambda mount: len(mount.point.parts))
