"""Sorts the options that the simulator does not know into old names, typos and a fork's own."""

from gematlas.atlas_data.accel_sim.check.problems import Effect, Problem, Rule, Severity, excerpt
from gematlas.atlas_data.accel_sim.check.settings import Config, Setting
from gematlas.atlas_data.accel_sim.check.spelling import likely_meant
from gematlas.atlas_data.accel_sim.check.versions import OLD_POWER_MODEL, RENAMED, upgrade

_MAX_NAMED = 8
"""Some forks add over a hundred options, and a message has room for a few."""
_MAX_SPELL_CHECKED = 500
"""A spelling check takes about a millisecond. No config that is known has half as many unknown options."""


def sort_unknown_options(config: Config, unknown: list[Setting]) -> None:
    """Takes the config for a fork's if an unknown option resembles none of the simulator's."""
    old = [setting for setting in unknown if setting.name in RENAMED or setting.name == OLD_POWER_MODEL]
    old_names = {setting.name for setting in old}
    others = {setting.name: setting for setting in unknown if setting.name not in old_names}
    typos = {name: meant for name in list(others)[:_MAX_SPELL_CHECKED] if (meant := likely_meant(name))}
    if len(typos) < len(others):
        config.fork_options = others
        _report_fork(config)
    for name, meant in typos.items():
        spelled = excerpt(f"-{name}")
        if not config.fork_options:
            message = f"The simulator has no option {spelled}, and aborts. Is it -{meant}?"
            _report(config, others[name], Severity.ERROR, Rule.UNKNOWN_OPTION, message)
        else:
            message = f"{spelled} may be a slip for -{meant}. It is taken for one of the fork's options."
            _report(config, others[name], Severity.WARNING, Rule.UNKNOWN_OPTION, message)
    upgrade(config, old)
    if config.fork_options:
        config.fork_options |= {setting.name: setting for setting in old if setting.name == OLD_POWER_MODEL}


def named_options(names: list[str]) -> str:
    """Lists the first few options for a message, and counts the rest."""
    listed = ", ".join(excerpt(f"-{name}") for name in names[:_MAX_NAMED])
    return f"{listed} and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else listed


def _report_fork(config: Config) -> None:
    names = list(config.fork_options)
    message = (
        f"This looks like a fork's config: the stock simulator does not know {named_options(names)}, and "
        "would abort. A fork's options are not checked, and limits that it may have lifted are only warnings."
    )
    _report(config, config.fork_options[names[0]], Severity.WARNING, Rule.FORK, message)


def _report(config: Config, setting: Setting, severity: Severity, rule: Rule, message: str) -> None:
    config.problems.append(Problem(setting.place, severity, Effect.CRASH, rule, setting.name, message))
