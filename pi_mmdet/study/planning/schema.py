"""What a study's config may say. docs/study.md describes each key."""

from typing import Annotated, Any, Literal, get_type_hints

from msgspec import Meta, Struct, defstruct

from pi_mmdet.core.metrics import AP, AR, BAP, MISS_RATE
from pi_mmdet.core.option import options_of
from pi_mmdet.core.settings import Settings
from pi_mmdet.core.vocabulary import ALL

Positive = Annotated[int, Meta(ge=1)]
Names = Annotated[tuple[str, ...], Meta(min_length=1)]
#: One text, or one for each column that names a row.
Label = str | Names

PAPER_METRICS = (AP, f"{AP}50", f"{AP}75")
#: These count no false positives, so they are all that partial labels can give.
RECALL_METRICS = (AR, MISS_RATE)
#: The metrics that an output may show, and so those that a study keeps of each audit.
STUDY_METRICS = (*PAPER_METRICS, BAP, f"{BAP}50", f"{BAP}75", *RECALL_METRICS)
DEFAULT_SPLIT = "val"


class StrictStruct(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A misspelt key is an error, since a study that ignored it would run for days on the wrong settings."""


class Axis(StrictStruct, frozen=True, kw_only=True):
    option: str
    values: Annotated[tuple[Any, ...], Meta(min_length=1)]
    label: str = ""


class Model(StrictStruct, frozen=True, kw_only=True):
    config: str
    label: Label = ""
    options: dict[str, Any] = {}
    grid: dict[str, Axis] = {}
    train: bool = True
    checkpoint: str | None = None


class Output(StrictStruct, frozen=True, kw_only=True, tag_field="type"):
    title: str = ""
    caption: str = ""


class Counts(Output, frozen=True, kw_only=True, tag="counts"):
    caption: str = "The people in each group."
    model: str
    splits: Names = (DEFAULT_SPLIT,)


class Scores(Output, frozen=True, kw_only=True, tag="scores"):
    caption: str = "Each model's scores."
    models: Names
    split: str = DEFAULT_SPLIT
    slices: Names = (ALL,)
    metrics: Names = PAPER_METRICS
    everyone: bool = False
    average: bool = False
    heading: Label = "Model"
    labels: dict[str, Label] = {}


class Changes(Output, frozen=True, kw_only=True, tag="changes"):
    caption: str = "What each model changes from the baseline."
    models: Names
    baseline: str
    split: str = DEFAULT_SPLIT
    metrics: Names = (AP,)


class TrainingCurve(Output, frozen=True, kw_only=True, tag="training_curve"):
    caption: str = "Each group's scores as the model trains."
    model: str
    split: str = DEFAULT_SPLIT
    metrics: Names = PAPER_METRICS


class Examples(Output, frozen=True, kw_only=True, tag="gallery"):
    caption: str = "Example detections."
    model: str
    split: str = DEFAULT_SPLIT


AnyOutput = Counts | Scores | Changes | TrainingCurve | Examples


class PublishedTable(StrictStruct, frozen=True, kw_only=True):
    """`columns` are named like `LS/AP75`. `rows` hold the printed values, by model, slice, split or `average`."""

    columns: Names
    rows: dict[str, Names]


class Published(StrictStruct, frozen=True, kw_only=True):
    credit: str
    tables: dict[str, PublishedTable]


#: None leaves an option to the model's own metric, or else to `pi_mmdet.audit`.
AuditOptions: Any = defstruct(
    "AuditOptions",
    [(name, get_type_hints(Settings)[name] | None, None) for name, one in options_of(Settings).items() if one.in_study],
    bases=(StrictStruct,),
    frozen=True,
    kw_only=True,
)


class Executor(StrictStruct, frozen=True, kw_only=True):
    cluster: Literal["local", "slurm"] = "local"
    devices: Positive = 1
    parallel: Positive | None = None
    slurm: dict[str, Any] = {}


class SyntheticData(StrictStruct, frozen=True, kw_only=True):
    train_images: Positive
    val_images: Positive
    seed: int = 0
    hard_minority: bool = False


class Study(StrictStruct, frozen=True, kw_only=True):
    models: dict[str, Model]
    outputs: dict[str, AnyOutput]
    title: str = ""
    work_dir: str | None = None
    seeds: Annotated[tuple[Annotated[int, Meta(ge=0, lt=2**31)], ...], Meta(min_length=1)] = (0,)
    options: dict[str, Any] = {}
    splits: dict[str, dict[str, Any]] = {}
    audit: AuditOptions = AuditOptions()
    executor: Executor = Executor()
    synthetic_data: SyntheticData | None = None
    published: Published | None = None
