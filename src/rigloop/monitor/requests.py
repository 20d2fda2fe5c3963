"""All that a page, or another PC's monitor, can ask of a PC."""

from typing import Annotated, Any, Protocol, TypeAlias

from msgspec import Meta, Struct

MAX_REQUEST_BYTES = 1 << 16

Text = Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00]*$")]
Seconds = Annotated[float, Meta(ge=0, le=1e8)]
Index = Annotated[int, Meta(ge=0, le=10**6)]


class _Request(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    pass


class Cards(_Request, frozen=True):
    """The sessions that are running, or were until lately."""


class Look(_Request, frozen=True):
    """One session's panels, for a stretch of its time."""

    session: str
    span_s: Annotated[float, Meta(ge=1, le=1e8)] = 30
    end_s: Seconds | None = None
    """None follows the present."""
    column: str | None = None
    """Of the trial table, to plot."""
    cell: Index = 0
    plane: Index = 0
    seen: dict[str, int] = {}
    """The version of each panel that the asker has. Only those that have changed are sent."""


class Choices(_Request, frozen=True):
    """The rigs, experiments and subjects that the form offers."""


class Starting(_Request, frozen=True):
    """What a session that is being started last said."""

    subject: Text


class Morning(_Request, frozen=True):
    """What the studies have due today."""


class Finished(_Request, frozen=True):
    search: Text = ""


class Report(_Request, frozen=True):
    session: Text
    """Its folder, as a card or `Finished` gives it."""


class Act(_Request, frozen=True):
    """Something that changes the lab or runs its code, and so needs the token."""


class Command(Act, frozen=True):
    session: str
    command: Text
    value: Any = None


class Defaults(Act, frozen=True):
    """An experiment's settings."""

    experiment: Text


class Start(Act, frozen=True):
    subject: Text
    experiment: Text
    rig: Text = ""
    simulated: bool = False
    settings: tuple[Text, ...] = ()
    """Each as for `--set`."""
    weight_g: float | None = None
    reason: Text = ""


class Weigh(Act, frozen=True):
    subject: Text
    weight_g: float
    reason: Text = ""


class Give(Act, frozen=True):
    subject: Text
    treatment: Text
    given: bool = True


class StartCohort(Act, frozen=True):
    study: Text
    cohort: int
    only: tuple[Text, ...] | None = None
    reasons: dict[Text, Text] = {}
    simulated: bool = False


Request: TypeAlias = (
    Cards | Look | Choices | Starting | Morning | Finished | Report
    | Command | Defaults | Start | Weigh | Give | StartCohort
)  # fmt: skip


class PC(Protocol):
    def ask(self, request: Request) -> Any:
        """An answer that JSON can hold, or a `RigloopError`. Any thread may call it."""
