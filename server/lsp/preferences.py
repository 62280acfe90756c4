"""What the editor tells us: its settings, and the argument of a command."""

from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from modelblaster.engine.errors import InputError
from modelblaster.targets.language import Language

SECTION = "modelblaster"

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0)]
Model = TypeVar("Model", bound=BaseModel)


class _Object(BaseModel):
    """Keys may be in camel case too. Those that it does not have are ignored: a plugin keeps its own beside ours."""

    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, defer_build=True, protected_namespaces=()
    )


class Hints(_Object):
    disable: tuple[str, ...] = ()


class InlayHints(_Object):
    strides: bool = True
    time: bool = True


class Preferences(_Object):
    devices: Mapping[Language | Literal["pytorch"], str | None] = {}
    budget: Seconds | None = None
    model_budget: Seconds | None = None
    max_evals: Count | None = None
    llm: bool = True  # whether to use the model in the user's settings; an editor cannot name one
    hints: Hints = Field(default_factory=Hints)
    code_lens: bool = True
    inlay_hints: InlayHints = Field(default_factory=InlayHints)
    hover: bool = True


class Argument(_Object):
    uri: str = ""
    kernel: str | None = None
    line: Annotated[int, Field(ge=0, lt=1 << 31)] | None = None
    offer: str | None = None
    technique: str | None = None
    budget: Seconds | None = None
    device: str | None = None
    max_evals: Count | None = None
    llm: bool = True
    # For a model.
    eval: bool = False
    out: str | None = None
    file: str | None = None


def parse(model: type[Model], value: object, what: str) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(str(part) for part in fault["loc"] if part != "[key]" and "[" not in str(part))
        raise InputError(f"{what}: `{where}`: {fault['msg']}" if where else f"{what} must be an object") from None


def updated(preferences: Preferences, settings: object) -> Preferences:
    """What the editor leaves out stays as it was."""
    if not (section := _section(settings)):
        return preferences
    if isinstance(section, dict):
        section = {key: {} if value == [] else value for key, value in section.items()}  # Lua's empty table
    given = parse(Preferences, section, "the editor's modelblaster settings")
    return preferences.model_copy(update={name: getattr(given, name) for name in given.model_fields_set})


def despite_fault(preferences: Preferences, settings: object) -> Preferences:
    """Faulty settings are ignored, but a slip in them must not send code that the user meant to keep here."""
    section = _section(settings)
    objects = isinstance(section, dict) and section.get("llm", True) is not True
    return preferences.model_copy(update={"llm": False}) if objects else preferences


def _section(settings: object) -> object:
    """Editors send ours either bare or under its name."""
    return settings.get(SECTION, settings) if isinstance(settings, dict) else None
