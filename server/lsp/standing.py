"""Where each kernel stands: whether an episode runs, what the last one found, and what is on offer."""

from dataclasses import dataclass

from modelblaster.engine.episode.results import OtherFile, Status
from modelblaster.server.lsp.analysis import Analysis
from modelblaster.server.lsp.document import Document, Running
from modelblaster.server.lsp.launchers import Texts, carried
from modelblaster.server.lsp.reading import Found
from modelblaster.server.lsp.record import Record


@dataclass(frozen=True)
class Tear:
    """An edit that is in some of its files only, as after an undo in one, or if one was closed unsaved."""

    record: Record
    is_applied: bool  # in the kernel's file
    others: tuple[OtherFile, ...]  # from what they hold to what would suit the kernel


@dataclass
class Standing:
    kernel: Found
    running: Running | None = None
    latest: Record | None = None  # of the records that speak of the kernel as it is
    offer: Record | None = None
    is_applied: bool = False  # the kernel is the variant that `latest` found
    tear: Tear | None = None

    @property
    def record(self) -> Record | None:
        """The one to show: an offer stands although a later episode found nothing."""
        return self.offer or self.latest

    @property
    def needs_input(self) -> bool:
        return self.record is not None and self.record.result.status is Status.NEEDS_INPUT

    @property
    def lines_to_add(self) -> tuple[str, ...]:
        return self.record.result.lines_to_add if self.record else ()

    @property
    def look(self) -> object:
        """Changes when its lenses or its time do. None for a kernel that has never been optimised."""
        shown = (self.running is not None, self.record and self.record.id, self.is_applied)
        return (self.kernel.name, *shown) if any(shown) else None


def standings(document: Document, analysis: Analysis) -> list[Standing]:
    found = {kernel: Standing(kernel, document.episodes.get(kernel.name)) for kernel in analysis.kernels}
    for record in reversed(document.records):
        kernel, variant = record.kernel_in(analysis), record.variant_in(analysis)
        ahead = _differing(record, document.neighbours, is_applied=False)
        if variant and (ahead or not (kernel and record.others)):  # it is both if only other files change
            behind = _differing(record, document.neighbours, is_applied=True)
            found[variant].latest, found[variant].is_applied = record, True
            found[variant].tear = Tear(record, True, behind) if behind and not kernel else None
        elif kernel:
            if ahead:
                found[kernel].tear = Tear(record, False, ahead)
                continue
            if _is_refused(record, document, analysis):
                continue
            found[kernel].latest, found[kernel].is_applied = record, False
            found[kernel].offer = record if record.is_offer else found[kernel].offer
    for standing in found.values():
        standing.is_applied &= standing.offer is None
    return list(found.values())


def _is_refused(offer: Record, document: Document, analysis: Analysis) -> bool:
    """An undo to the text that was verified brings it back at once, unless it was for that text that it failed."""
    text = document.refused.get(offer.id)
    return text is not None and (text == offer.basis or analysis.text.source != offer.basis)


def _differing(offer: Record, texts: Texts, is_applied: bool) -> tuple[OtherFile, ...]:
    """The files that are plainly on the other side of the offer's edit, each with the text that would bring it over."""
    found = []
    for each in (other for other in offer.others if other.path in texts):
        wrong, right = (each.before, each.after) if is_applied else (each.after, each.before)
        text = texts[each.path]
        if text != right and (mended := carried(text, wrong, right)):
            found.append(OtherFile(each.path, text, mended))
    return tuple(found)
