"""All that can be checked without looking at the data."""

from farshore import modalities, targets
from farshore.errors import unknown
from farshore.learners.resolve import AUTO, make_learner, nameable
from farshore.machine import find_device
from farshore.methods import combine
from farshore.plugins import load_plugins
from farshore.report import check_figures
from farshore.settings import TUNES, Settings, parse
from farshore.training.board import check_board


def check_early(settings: Settings) -> None:
    load_plugins(settings.plugins)
    find_device(settings.device)
    check_figures(settings)
    check_board(settings)
    if settings.modality:
        modalities.find(settings.modality)
    if settings.target_type:
        targets.find(settings.target_type).check_metric(settings.metric)
    elif settings.metric:
        targets.find_metric(settings.metric)
    known = nameable()
    for group, options in settings.options.items():
        if group not in known and group not in modalities.names():
            raise unknown("method or data type in a setting", group, [*known, *modalities.names()])
        parse((known.get(group) or modalities.find(group)).Options, options, f"{group}.")
    if named := [part for part in combine.parts(settings.method) if part != AUTO]:
        parts = make_learner(settings.model_copy(update={"method": "+".join(named)})).parts
        combine.check_domains(parts, settings)
        combine.choose_tune(parts, TUNES, settings.tune)
