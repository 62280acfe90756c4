"""Lanes that lie a few elements apart, or backwards, are moved as whole vectors and shuffled."""

from collections.abc import Mapping

from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.types import VOID, Type
from modelblaster.engine.rewrite.cpu.library import LANE_NAMES, Library

MAX_STRIDE = 4
_PARTS = "abcd"


def can_shuffle(stride: int | None) -> bool:
    return stride not in (None, 0, 1) and abs(stride or 0) <= MAX_STRIDE


def load_every(library: Library, address: Expr, on: Type, stride: int) -> Expr:
    """Reads the elements between the lanes too."""
    count, wanted = library.lanes, [stride * lane for lane in range(library.lanes)]
    if word := _word(on, stride):
        fill = {"word_type": word, "half": str(count // 2), "shift": str(8 * on.bytes * (stride - 1))}
        later = str(stride * count // 2 - stride + 1)
        return library.call("load_field", address, on=on, returns=None, tag=f"_of_{stride}", later=later, **fill)
    low, high = min(wanted), max(wanted)
    starts = [min(start, high + 1 - count) for start in range(low, high + 1, count)]
    loader = library.call("load", on=on).name
    parts = [f"{name} = {loader}({_moved(start)})" for name, start in zip(_PARTS, starts, strict=False)]
    lanes = [f"{_PARTS[(at - low) // count]}.{LANE_NAMES[at - starts[(at - low) // count]]}" for at in wanted]
    fill = {"parts": listed(parts, 2), "lanes": listed(lanes, 16)}
    return library.call("load_every", address, on=on, returns=None, tag=_tag(stride), **fill)


def load_from_records(library: Library, address: Expr, on: Type, stride: int, field: int) -> Expr:
    """Reads whole records, so that the compiler can share the loads between their fields."""
    count, tag = library.lanes, f"_{field}_of_{stride}"
    if word := _word(on, stride):
        fill = {"word_type": word, "start": _moved(-field), "shift": str(8 * on.bytes * field)}
        return library.call("load_part", address, on=on, returns=None, tag=tag, **fill)
    loader = library.call("load", on=on).name
    parts = [f"{name} = {loader}({_moved(at * count - field)})" for at, name in enumerate(_PARTS[:stride])]
    lanes = [f"{_PARTS[at // count]}.{LANE_NAMES[at % count]}" for at in range(field, stride * count, stride)]
    return library.call("load_every", address, on=on, tag=tag, parts=listed(parts, 2), lanes=listed(lanes, 16))


def load_every_where(library: Library, address: Expr, on: Type, stride: int, mask: Expr) -> Expr:
    count, wanted = library.lanes, [stride * lane for lane in range(library.lanes)]
    loader, flags, low = library.call("load_where", on=on).name, library.printer.type(library.mask), min(wanted)
    parts = []
    for name, start in zip(_PARTS, range(low, max(wanted) + 1, count), strict=False):
        own = ["0" if at not in wanted else f"m.{LANE_NAMES[at // stride]}" for at in range(start, start + count)]
        parts.append(f"{name} = {loader}({_moved(start)}, ({flags})({', '.join(own)}))")
    lanes = [f"{_PARTS[(at - low) // count]}.{LANE_NAMES[(at - low) % count]}" for at in wanted]
    fill = {"parts": listed(parts, 1), "lanes": listed(lanes, 16)}
    return library.call("load_every_where", address, mask, on=on, returns=None, tag=_tag(stride), **fill)


def store_interleaved(
    library: Library, address: Expr, on: Type, stride: int, fields: Mapping[int, Expr], mask: Expr | None, stream: bool
) -> Expr:
    """Each of `fields` goes to its offset from `address`, which is less than a stride. Nothing else is touched."""
    count, names = library.lanes, dict(zip(sorted(fields), _PARTS, strict=False))
    vector, flags = (library.printer.type(Type(each.scalar, count)) for each in (on, library.mask))
    places = {
        stride * lane + offset: (name, LANE_NAMES[lane]) for offset, name in names.items() for lane in range(count)
    }
    params = [f"{vector} {name}" for name in names.values()] + [f"{flags} m"] * (mask is not None)
    values = [fields[offset] for offset in names]
    masked = mask is not None or len(fields) < abs(stride)
    if not masked and (word := _word(on, stride)):
        size = 8 * on.bytes
        bits = (f"convert_{word}{count}(as_u{vector.removeprefix('u')}({name}))" for name in names.values())
        joined = " |\n            ".join(f"{each} << {size * at}" if at else each for at, each in enumerate(bits))
        fill = {"word_type": word, "params": ", ".join(params), "joined": joined}
        return library.call("store_fields", address, *values, on=on, returns=VOID, tag=f"_{stride}", **fill)
    kind = "store_where" if masked else "stream" if stream else "store"
    storer, stores = library.call(kind, on=on, returns=VOID).name, []
    for start in range(min(places), max(places) + 1, count):
        own = [places.get(at) for at in range(start, start + count)]
        args = [_moved(start), f"({vector})({', '.join('.'.join(each) if each else '0' for each in own)})"]
        if masked:
            chosen = ("0" if each is None else "-1" if mask is None else f"m.{each[1]}" for each in own)
            args.append(f"({flags})({', '.join(chosen)})")
        stores.append(f"{storer}({listed(args, 2)});")
    gaps = "_at_" + "".join(map(str, names)) if len(fields) < abs(stride) else ""
    return library.call(
        "store_every",
        address,
        *values,
        *([mask] if mask else []),
        on=on,
        returns=VOID,
        tag=_tag(stride) + gaps + "_where" * (mask is not None),
        params=", ".join(params),
        stores="\n    ".join(stores),
    )


def listed(items: list[str], per_line: int = 6) -> str:
    return ",\n            ".join(", ".join(items[at : at + per_line]) for at in range(0, len(items), per_line))


def _word(on: Type, stride: int) -> str | None:
    """The integer that holds a whole record of narrow fields. Shifting those is cheaper than shuffling bytes."""
    return {2: "ushort", 4: "uint"}.get(on.bytes * stride) if on.is_integer and not on.as_float else None


def _moved(offset: int) -> str:
    return f"p {'+' if offset > 0 else '-'} {abs(offset)}" if offset else "p"


def _tag(stride: int) -> str:
    return f"_{stride}" if stride > 0 else f"_{-stride}_back"
