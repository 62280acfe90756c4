"""Records of two or four fields, moved as plain elements and sorted in registers."""

from modelblaster.engine.ir.effects import is_pure, reads_memory, root_of
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Expr, Name, Select, as_expr
from modelblaster.engine.ir.scalable import exists, suffix_of, vector_type
from modelblaster.engine.ir.statements import Declare, Evaluate
from modelblaster.engine.ir.types import Scalar, Type
from modelblaster.engine.rewrite.rvv.local.editor import Editor
from modelblaster.engine.rewrite.rvv.local.zips import Zips, times
from modelblaster.engine.vector.faults.fields import Record, elements_apart, records
from modelblaster.engine.vector.faults.flow import Site
from modelblaster.engine.vector.intrinsics import Intrinsic


class Unzipper:
    def __init__(self, editor: Editor) -> None:
        self._editor, self._flow = editor, editor.flow
        self.zips = Zips(editor.naming, editor.unit, editor.kernel)

    def run(self, stores: bool) -> list[Expr]:
        """Where the accesses that it changed start."""
        wanted = [each for each in records(self._flow) if stores or each.first.intrinsic.is_load]
        starts = [each.start for each in wanted if self._strided(each)]
        whole = {site for record in records(self._flow) for _, site in record.fields}
        changes = {"vlse": self._one_field, "vlseg": self._segment_load, "vlsseg": self._segment_load}
        changes |= {"vsseg": self._segment_store} if stores else {}
        for site in self._flow.sites:
            if site not in whole and site.intrinsic.op in changes and changes[site.intrinsic.op](site):
                starts.append(site.intrinsic.operands[0])
        return starts

    def _one_field(self, site: Site) -> bool:
        """A wider field comes as fast by itself."""
        access, size = site.intrinsic, elements_apart(self._flow, site) or 0
        if not _whole(access, size) or access.vl is None or size * access.type.element.bytes > 4:
            return False
        if self._editor.can_change(site):
            loaded = self._move(access, size, access.operands[0], gap=size - 1)
            self._editor.change(site, self.zips.field(loaded, 0, size, access.vl))
        return self._editor.can_change(site)

    def _strided(self, record: Record) -> bool:
        editor, access = self._editor, record.first.intrinsic
        sites = [site for _, site in sorted(record.fields, key=lambda each: each[0])]
        if not (whole := _whole(access, record.size)) or access.vl is None:
            return False
        if not all(editor.can_change(site) and editor.can_move(site.place) for site in sites):
            return False
        if access.is_load:
            name = editor.name(f"{root.id}_fields" if (root := root_of(record.start)) else "fields", whole)
            editor.surround(record.first.place, [Declare(name, self._move(access, record.size, record.start))])
            for at, site in record.fields:
                editor.change(site, self.zips.field(name, at, record.size, access.vl))
            return True
        for site in sites:
            editor.instead(site.place)
        value = self.zips.records([site.intrinsic.operands[2] for site in sites], access.vl)
        editor.instead(record.fields[-1][1].place, Evaluate(self._move(access, record.size, record.start, value)))
        return True

    def _segment_load(self, site: Site) -> bool:
        """Its tuple must be read by `vget` alone."""
        editor, flow, access, place = self._editor, self._flow, site.intrinsic, site.place
        name, size = place.sets, access.segments if access.op == "vlseg" else elements_apart(flow, site) or 0
        if size < access.segments:
            return False
        if not (whole := _whole(access, size)) or name is None or access.vl is None or name.id in flow.unknown:
            return False
        later = [inner for each in place.block[place.at + 1 :] for inner in each.within()]
        gets = [e for e in flow.sites if e.intrinsic.op == "vget" and e.intrinsic.operands[0] == name]
        fields = {each: try_evaluate(each.intrinsic.operands[1]) for each in gets if each.place in later}
        is_own = isinstance(place.statement, Declare) and place.value is site.call and editor.can_move(place)
        is_plain = all(editor.can_change(each) and flow.holds(access.vl, place, each.place) for each in fields)
        if not (is_own and is_plain) or None in fields.values() or any(name.id in each.changes for each in later):
            return False
        if sum(each.reads.count(name.id) for each in later) != len(fields):
            return False
        loaded = Name(name.id, of=editor.naming.type(whole))
        editor.instead(place, Declare(loaded, self._move(access, size, access.operands[0], gap=size - access.segments)))
        for get, at in fields.items():
            editor.change(get, self.zips.field(loaded, int(at or 0), size, access.vl))
        return True

    def _segment_store(self, site: Site) -> bool:
        editor, access = self._editor, site.intrinsic
        if not _whole(access, access.segments) or access.vl is None or not editor.can_change(site):
            return False
        made, dropped = self._flow.absorbed(access.operands[1], site.place) or (None, ())
        if made is None or made.intrinsic.op != "vcreate" or not all(map(editor.can_move, dropped)):
            return False
        value = self.zips.records(list(made.intrinsic.operands), access.vl)
        editor.change(site, self._move(access, access.segments, access.operands[0], value))
        for place in dropped:
            editor.instead(place)
        return True

    def _move(self, access: Intrinsic, size: int, *operands: Expr, gap: int = 0) -> Expr:
        """It stops `gap` elements short, since the last record's other fields need not exist."""
        whole = _whole(access, size)
        assert whole and access.vl is not None
        name = f"{access.op[:2]}e{8 * whole.element.bytes}_v_{suffix_of(whole)}"
        count = Select(access.vl, size * access.vl - gap, as_expr(0)) if gap else times(size, access.vl)
        return self._editor.naming.call(name, *operands, count)


def _whole(access: Intrinsic, size: int) -> Type | None:
    """The type that holds all the fields, if two of them fit in one lane."""
    if size not in (2, 4) or access.policy or access.type.element.bytes > 4 or access.element is Scalar.BF16:
        return None
    if access.segments > 1 and access.old_arguments:
        return None
    is_steady = access.vl is not None and is_pure(access.vl) and not reads_memory(access.vl)
    whole = vector_type(access.element, access.lmul * size)
    return whole if is_steady and exists(whole) else None
