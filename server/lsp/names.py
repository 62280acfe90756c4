"""The names that we add to the protocol."""

from enum import StrEnum

NAME = "modelblaster"
STATE_NOTIFICATION = "modelblaster/state"


class Command(StrEnum):
    OPTIMIZE = "modelblaster.optimize"
    CHOOSE_TECHNIQUE = "modelblaster.chooseTechnique"
    CANCEL = "modelblaster.cancel"
    PREVIEW = "modelblaster.preview"
    APPLY = "modelblaster.apply"
    DISCARD = "modelblaster.discard"
    ANNOTATE = "modelblaster.annotate"
    GO_TO_BLANK = "modelblaster.goToBlank"
    REPORT = "modelblaster.report"
    SHOW_REPORT = "modelblaster.showReport"
    STATE = "modelblaster.state"
    DEVICES = "modelblaster.devices"
    TECHNIQUES = "modelblaster.techniques"
    OPEN_MODEL = "modelblaster.openModel"
    SAVE_MODEL = "modelblaster.saveModel"


class Kind(StrEnum):
    """Of a code action. None is under another, so that a client which asks for one kind gets just that."""

    QUICK_FIX = "quickfix"
    OPTIMIZE = "refactor.rewrite.modelblaster.optimize"
    CANCEL = "refactor.rewrite.modelblaster.cancel"
    APPLY = "refactor.rewrite.modelblaster.apply"
    FILE = "refactor.rewrite.modelblaster.file"
    TECHNIQUE = "refactor.rewrite.modelblaster.technique"
    WORKLOAD = "refactor.rewrite.modelblaster.workload"
    REPORT = "refactor.rewrite.modelblaster.report"
    DISCARD = "refactor.rewrite.modelblaster.discard"
    EVAL = "refactor.rewrite.modelblaster.eval"
    OPEN = "refactor.rewrite.modelblaster.open"
    SAVE = "refactor.rewrite.modelblaster.save"
