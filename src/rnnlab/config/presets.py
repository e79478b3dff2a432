"""The configuration files that `task=`, `model=`, `trainer=` and `experiment=` choose."""

from pathlib import Path

GROUPS = ("task", "model", "trainer", "experiment")

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"  # a wheel, or a checkout


def list_presets(group: str, *config_dirs: Path | None) -> dict[str, Path]:
    """Return the files of `group` by name. A file in a later one of `config_dirs` replaces an earlier one."""
    directories = [root / group for root in (CONF, *config_dirs) if root]
    files = {
        file.relative_to(directory).with_suffix("").as_posix(): file
        for directory in directories
        for file in directory.rglob("*.yaml")
    }
    return dict(sorted(files.items()))


def read_description(file: Path) -> str:
    """Return the first comment in `file`."""
    lines = file.read_text(encoding="utf-8", errors="replace").splitlines()
    return next((line[1:].strip() for line in lines if line.startswith("#") and "@package" not in line), "")
