"""Where systems and tools usually keep temporary files, downloads, devices and keys.

A path may start with `~` or a variable. Of alternatives, parted by `|`, the first whose variable is set applies.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
ENVIRONMENTS = ("$VIRTUAL_ENV", "$CONDA_PREFIX", "$UV_PROJECT_ENVIRONMENT")

# By the program that uses them. Nothing here is on PATH, or is the user's own work.
CACHES = {
    "sh": ("$XDG_CACHE_HOME|~/.cache",),
    "uv": ("$UV_CACHE_DIR", "$UV_PYTHON_INSTALL_DIR|$XDG_DATA_HOME/uv/python|~/.local/share/uv/python"),
    "pip": ("$PIP_CACHE_DIR", "$POETRY_CACHE_DIR", "$HF_HOME", "$TORCH_HOME"),
    "hatch": ("$HATCH_DATA_DIR|$XDG_DATA_HOME/hatch|~/.local/share/hatch",),
    "pipenv": ("$XDG_DATA_HOME/virtualenvs|~/.local/share/virtualenvs",),
    "conda": ("~/.conda/pkgs",),
    "npm": ("$npm_config_cache|$NPM_CONFIG_CACHE|~/.npm",),
    "pnpm": ("$PNPM_HOME/store|$XDG_DATA_HOME/pnpm/store|~/.local/share/pnpm/store",),
    "yarn": ("$YARN_CACHE_FOLDER", "~/.yarn/berry"),
    "bun": ("~/.bun/install/cache",),
    "cargo": ("$CARGO_HOME/registry|~/.cargo/registry", "$CARGO_HOME/git|~/.cargo/git", "$CARGO_TARGET_DIR"),
    "go": ("$GOPATH/pkg|~/go/pkg", "$GOMODCACHE", "$GOCACHE"),
    "mvn": ("~/.m2/repository", "~/.m2/wrapper"),
    "gradle": ("$GRADLE_USER_HOME|~/.gradle",),
    "sbt": ("~/.ivy2/cache", "~/.sbt/boot"),
    "dotnet": ("$NUGET_PACKAGES|~/.nuget/packages", "~/.local/share/NuGet"),
    "bundle": ("~/.bundle/cache",),
    "dart": ("$PUB_CACHE|~/.pub-cache",),
    "mix": ("~/.hex",),
    "ccache": ("$CCACHE_DIR",),
}
# Gradle needs all of its folder, and runs these in every build.
TOOL_SETTINGS = tuple(
    f"$GRADLE_USER_HOME/{name}|~/.gradle/{name}" for name in ("gradle.properties", "init.gradle", "init.d")
)

# Patterns in /dev. Without its device, a GPU program may fall back to the CPU in silence.
DEVICES = ("nvidia*", "dri", "kfd", "dxg", "accel", "kvm", "infiniband")

KEY_STORES = (
    *("~/.ssh", "$GNUPGHOME|~/.gnupg", "~/.password-store", "~/.local/share/keyrings", "~/.local/share/kwalletd"),
    *("~/.aws", "~/.azure", "~/.oci", "~/.config/gcloud", "~/.kube", "$KUBECONFIG", "~/.docker", "~/.vault-token"),
    *("~/.terraform.d/credentials.tfrc.json", "~/.config/rclone", "~/.config/op", "~/.config/sops", "~/.pgpass"),
    *("$GH_CONFIG_DIR|$XDG_CONFIG_HOME/gh|~/.config/gh", "~/.config/glab-cli", "~/.netrc", "~/.git-credentials"),
    *("$XDG_CONFIG_HOME/git/credentials|~/.config/git/credentials", "~/.cache/git/credential"),
    *("~/.pypirc", "~/.npmrc", "~/.gem/credentials", "$CARGO_HOME/credentials.toml|~/.cargo/credentials.toml"),
    *("$HF_HOME/token|~/.cache/huggingface/token", "~/.mozilla", "~/.config/google-chrome", "~/.config/chromium"),
)
SOCKETS = ("$XDG_RUNTIME_DIR", "$SSH_AUTH_SOCK", "/run/docker.sock")
# Host and user names are looked up through these, so they are never hidden.
NAME_SERVICES = ("/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/run/avahi-daemon", "/var/lib/sss")


def expand(patterns: Iterable[str], variables: Mapping[str, str], home: Path) -> list[Path]:
    """The path of each pattern that has an alternative which applies. A variable must hold an absolute path."""
    found = []
    for pattern in patterns:
        for alternative in pattern.split("|"):
            first, _, rest = alternative.partition("/")
            start = home if first == "~" else Path(variables.get(first[1:], "") if first else "/")
            if start.is_absolute():
                found.append(start / rest)
                break
    return found
