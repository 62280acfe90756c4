"""Techniques that are one idea under different names on different targets, and so are evidence for each other."""

_KINDS = {
    "blocks": ("register-tiles", "cpu-packed-blocks", "rvv-register-blocks"),
    "vectors": ("coalesce", "cpu-vector-lanes", "rvv-vectorise"),
    "rows": ("share-rows", "subgroup-rows", "cpu-vector-passes"),
    "transposes": ("tile-transpose", "cpu-transposed-blocks"),
    "private-totals": ("private-atomics", "cpu-private-atomics"),
}
_KIND_OF = {technique: kind for kind, techniques in _KINDS.items() for technique in techniques}


def kind_of(technique: str) -> str:
    return _KIND_OF.get(technique, technique)


def is_general(technique: str) -> bool:
    """Of a schedule: it fits most kernels, so where a more particular one fits too, that is the likelier."""
    return kind_of(technique) in ("vectors", "rows")


def is_plainest(technique: str) -> bool:
    """Of a schedule: it asks for no particular form."""
    return kind_of(technique) == "vectors"


def usual_place(technique: str) -> tuple[bool, str]:
    """Orders schedules as a search without experience opens them."""
    return is_general(technique), technique


def kin_of(technique: str) -> tuple[str, ...]:
    """The others of its kind."""
    return tuple(each for each in _KINDS.get(_KIND_OF.get(technique, ""), ()) if each != technique)
