"""Complete commands, preset groups, keys and their choices in a shell."""

from rnnlab.cli.registry import COMMANDS
from rnnlab.config import presets
from rnnlab.config.keys import get_keys
from rnnlab.config.options import USE_KEYS
from rnnlab.config.schema import BUILT_IN_CELLS, KEYS, Config

_BASH_SCRIPT = "complete -o default -o nospace -C 'rnnlab complete {}' rnnlab"
SCRIPTS = {
    "bash": _BASH_SCRIPT.format("bash"),
    "zsh": f"autoload -U +X bashcompinit && bashcompinit\n{_BASH_SCRIPT.format('zsh')}",
    "fish": "complete -c rnnlab -a '(COMP_LINE=(commandline -cp) rnnlab complete fish)'",
}


def complete_line(line: str, shell: str = "bash") -> list[str]:
    """Return the completions of the last word of `line`. If there are none, the shell offers files."""
    *previous_words, word = line.lstrip().split(" ")
    suffix = " " if shell == "bash" else ""
    if len(previous_words) < 2:
        return [name + suffix for name in COMMANDS if name.startswith(word)]
    choices = _get_choices_by_key(previous_words[1])
    name, equals, value = word.partition("=")
    if not equals:
        return [f"{key}=" for key in choices if key.startswith(name)]
    prefix = "" if shell == "bash" else f"{name}="  # bash starts a new word at =
    return [prefix + choice + suffix for choice in choices.get(name, ()) if choice.startswith(value)]


def _get_choices_by_key(command_name: str) -> dict[str, tuple[str, ...]]:
    section = COMMANDS[command_name].section if command_name in COMMANDS else None
    if section is None:
        return {}
    choices = {name: key.choices for name, key in get_keys(section).items()}
    if issubclass(section, Config):
        choices |= {group: tuple(presets.list_presets(group)) for group in presets.GROUPS}
        choices["model.cell"] = BUILT_IN_CELLS
    else:
        choices |= {name: KEYS[name].choices for name in USE_KEYS}
        choices["ckpt"] = ("latest",)
    return choices
