"""The end of a run: store what the report needs of the model and the data."""

import contextlib
import shutil
from collections.abc import Callable, Iterable

from farshore.console import log
from farshore.errors import unknown
from farshore.report.answers import collect_numbers, collect_tag_curves
from farshore.report.curves import collect_curves
from farshore.report.decision_sections import collect_reliability
from farshore.report.embedding import collect_embedding
from farshore.report.examples import collect_errors, collect_masks, collect_mistakes
from farshore.report.frequency import collect_frequency
from farshore.report.gradcam import collect_gradcam
from farshore.report.inputs import FigureNotApplicable, FigureOmitted, ReportInputs
from farshore.report.privacy import shows_samples, without_samples
from farshore.settings import Settings
from farshore.storage.folder import RunFolder
from farshore.targets.confusion import ConfusionMatrix

FIGURES = ("tsne", "gradcam", "frequency", "all")
_COLLECTORS: dict[str, Callable[[ReportInputs], object]] = {
    "mistakes": collect_mistakes,
    "errors": collect_errors,
    "numbers": collect_numbers,
    "tags": collect_tag_curves,
    "reliability": collect_reliability,
    "masks": collect_masks,
    "tsne": collect_embedding,
    "gradcam": collect_gradcam,
    "frequency": collect_frequency,
    "curves": collect_curves,
}
"""Each gives what JSON can hold, or None where it does not apply."""


def check_figures(settings: Settings) -> None:
    for name in settings.figures:
        if name not in FIGURES:
            raise unknown("figure in --set figures", name, FIGURES)


def collect(source: ReportInputs) -> None:
    """Fill `analysis/`."""
    try:
        scores = [each.scores for each in (source.validation, *source.tests.values())]
        if cells := [each.cells() for each in scores if isinstance(each, ConfusionMatrix)]:
            source.analysis.write_confusions(cells)
    except OSError as error:
        log.warning("The confusion matrices could not be stored: %s", error)
    if source.settings.report:
        collect_parts(source, _COLLECTORS)


def collect_parts(source: ReportInputs, names: Iterable[str]) -> None:
    """A part that fails leaves a note for the page, and the run goes on."""
    analysis = source.analysis
    notes = analysis.read("notes") or {}
    for name in names:
        notes.pop(name, None)
        try:
            if (found := _COLLECTORS[name](source)) is not None:
                analysis.write(name, found if source.shows_samples else without_samples(name, found))
        except FigureOmitted as reason:
            if (named := name in source.settings.figures) or not isinstance(reason, FigureNotApplicable):
                notes[name] = str(reason)
            if named:
                log.warning("%s", reason)
        except Exception as error:
            cause = type(error).__name__ + f": {error}" * source.shows_samples  # A message may quote a sample.
            notes[name] = f"This figure could not be computed: {cause}"
            log.warning("The report will lack its figure '%s': %s: %s", name, type(error).__name__, error)
    with contextlib.suppress(OSError):
        analysis.write("notes", notes)


def drop_snapshots(folder: RunFolder, settings: Settings) -> None:
    """For a finished run: earlier weights have served. Their differences could give samples away."""
    if not (settings.curves and shows_samples(settings)):
        shutil.rmtree(folder.snapshots, ignore_errors=True)
