"""The law dialect: what a law means, with nothing of how it runs."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

from localmath.dialects.facts import set_fact
from localmath.dialects.law.base import (
    DERIVATIVE,
    HANDLE,
    VERSION,
    HandleType,
    integers,
    size_attribute,
    sizes_attribute,
    sizes_of,
    values_of,
)
from localmath.dialects.law.control import CHECK_CONTRACTS, CheckOp, HaltOp, LoopOp, NextOp
from localmath.dialects.law.declarations import CollectionOp, Declaration, FieldOp, ParameterOp, SpaceOp, Store
from localmath.dialects.law.elements import ElementAttr, Member, components, member_of, members
from localmath.dialects.law.extents import extents_in, open_arrays, sizes_in, storage_of, substitute, with_sizes
from localmath.dialects.law.footprints import FootprintAttr, ProofsAttr, footprint_of
from localmath.dialects.law.keyed import FindOp, KeyedOp
from localmath.dialects.law.merging import StoredKeys, stored_keys
from localmath.dialects.law.ports import (
    CollectionPort,
    CollectOp,
    FieldPort,
    Port,
    PublishOp,
    ReduceOp,
    ResolveOp,
    StateOp,
    UniqueOp,
    YieldOp,
    key_types,
    ports_of,
    producers_of,
)
from localmath.dialects.law.printing import PRINTED, PRINTED_RECORD
from localmath.dialects.law.ranks import (
    DealOp,
    ExchangeOp,
    FetchOp,
    GatherOp,
    LodgeOp,
    MigrateOp,
    MoveOp,
    RelayOp,
    ReturnOp,
    ShiftOp,
    TourOp,
    Transfer,
    VisitOp,
)
from localmath.dialects.law.reads import (
    ArrayOp,
    AtOp,
    BodyOperation,
    CollectionRead,
    CountOp,
    ExtentOp,
    GetOp,
    GroupOp,
    LaneOp,
    LanesOp,
    PositionOp,
    PutOp,
    ReadOp,
    RelationRead,
    SlotOp,
    ValueOp,
)
from localmath.dialects.law.relations import (
    ABSENT,
    EXTERIOR,
    FIRST_GHOST,
    AffineOp,
    BoundaryOp,
    ComposeOp,
    FixedOp,
    IdentityOp,
    IndexOp,
    InverseOp,
    MaskedOp,
    PackedOp,
    ProductOp,
    Relation,
    SelectedOp,
)
from localmath.dialects.law.scalars import ScalarOp
from localmath.dialects.law.schedules import (
    LayoutAttr,
    Options,
    OptionsAttr,
    PinAttr,
    PortScheduleAttr,
    RepeatScheduleAttr,
    StageScheduleAttr,
    decide,
    pin_of,
    schedule_of,
)
from localmath.dialects.law.structure import (
    RepeatOp,
    StageOp,
    Step,
    given_parameters,
    is_round,
    repeat_setting,
    stage_of,
    stages_in,
)
from localmath.dialects.law.uses import Use, UseAttr, has_storage, use_of, used_storage, written_storage

LAW = Dialect(
    "law",
    [
        *(SpaceOp, FieldOp, CollectionOp, ParameterOp),
        *(IdentityOp, AffineOp, BoundaryOp, FixedOp, PackedOp, IndexOp),
        *(MaskedOp, SelectedOp, InverseOp, ProductOp, ComposeOp),
        *(StageOp, RepeatOp, ExchangeOp, RelayOp, MoveOp, GatherOp, FetchOp, VisitOp),
        *(LodgeOp, MigrateOp, ShiftOp, TourOp, ReturnOp, DealOp),
        *(AtOp, SlotOp, ReadOp, ValueOp, LaneOp, LanesOp, CountOp, GroupOp, PositionOp, ArrayOp, GetOp, PutOp),
        *(ExtentOp, LoopOp, NextOp, CheckOp, HaltOp),
        *(UniqueOp, ReduceOp, ResolveOp, CollectOp, StateOp, YieldOp, ScalarOp, PublishOp),
        *(KeyedOp, FindOp),
    ],
    [
        *(HandleType, ElementAttr, ProofsAttr, UseAttr, FootprintAttr),
        *(OptionsAttr, PinAttr, LayoutAttr, StageScheduleAttr, PortScheduleAttr, RepeatScheduleAttr),
    ],
)


def new_module() -> ModuleOp:
    module = ModuleOp([])
    set_fact(module, "law.version", VERSION)
    return module


def make_scratch(op: Declaration) -> None:
    set_fact(op, "scratch", True)
    set_fact(op, "storage", {"kind": "temporary"})


def declarations(module: ModuleOp) -> dict[str, Declaration]:
    """Every declaration by its name, which is unique in a verified module."""
    return {op.label.data: op for op in module.ops if isinstance(op, Declaration)}
