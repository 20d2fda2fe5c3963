"""Brings in the tables of animals and of weights that a lab already keeps, all or nothing."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from rigloop.core.errors import BadInput, suggest
from rigloop.lab.records import Records
from rigloop.lab.subjects import Subject, all_subjects, key, register, registered
from rigloop.lab.weights import check_no_jump, store_weight, weight_on
from rigloop.storage.cells import BadCell, DateOrder, is_missing, looks_like_date, parse_dates
from rigloop.storage.tables import Columns, Table, heading_key, read_table

MOST_SUBJECTS = 100_000
MOST_WEIGHTS = 1_000_000

_ID = [
    "subject id",
    "subject",
    "mouse id",
    "animal id",
    "mouse",
    "animal",
    "rat",
    "ear tag",
    "name",
]
SUMMARIES = ("total", "sum", "mean", "average", "median", "sd", "stdev", "sem")
_AFTER_SUMMARIES = ("n", "count", "min", "max", "std", "se")  # These alone could be IDs.
SUBJECT_COLUMNS: Columns = {
    "id": _ID,
    "species": [],
    "strain": ["line"],
    "sex": ["gender"],
    "date_of_birth": ["dob", "birth date", "born", "birthday"],
    "baseline_weight_g": [
        f"{kind} {unit}"
        for kind in ("baseline weight", "baseline", "initial weight", "free feeding weight")
        for unit in ("g", "")
    ],
}
WEIGHT_COLUMNS: Columns = {
    "id": _ID,
    "date": ["weigh date", "date weighed", "weighed", "timestamp"],
    "weight_g": ["weight", "body weight g", "body weight", "mass g", "mass", "grams"],
    "reason": [],
}


@dataclass(frozen=True)
class Source:
    path: Path
    headings: Mapping[str, str] = field(default_factory=dict)
    """The file's heading for a column, where it is not one of the usual ones."""
    sheet: str | None = None
    date_order: DateOrder | None = None

    def read(self, columns: Columns, required: Sequence[str]) -> Table:
        for name in self.headings:
            if name not in columns:
                raise BadInput(f"--column has no '{name}'. {suggest(name, columns)}")
        table = read_table(
            self.path,
            {name: columns[name] for name in (*required, *self.headings)},
            columns,
            sheet=self.sheet,
            headed=self.headings,
        )
        return _without_summary(table)


@dataclass
class Imported:
    added: int = 0
    unchanged: int = 0
    changes: list[str] = field(default_factory=list)
    """A sentence for each earlier entry that the file changed."""
    notes: list[str] = field(default_factory=list)


def import_subjects(records: Records, source: Source) -> Imported:
    """Adds new animals and updates known ones. An empty cell changes nothing."""
    table = source.read(SUBJECT_COLUMNS, ["id"])
    _check_length(table, len(table), MOST_SUBJECTS)
    born = table.dates("date_of_birth", source.date_order)
    baselines = table.numbers("baseline_weight_g", allow_missing=True, unit="g")
    words = [table.text(name) for name in ("species", "strain", "sex")]
    own = {name: table.text(name) for name in table.others}
    result, first_rows = _begun(table), dict[str, int]()
    for row, subject_id in enumerate(_ids(table)):
        if (first := first_rows.setdefault(key(subject_id), row)) != row:
            raise table.error(
                row, f"the ID '{subject_id}' is also on line {table.lines[first]}. Keep one."
            )
        species, strain, sex = (None if is_missing(each[row]) else each[row] for each in words)
        subject = Subject(
            subject_id,
            species,
            strain,
            sex,
            born[row],
            None if math.isnan(baselines[row]) else baselines[row],
            {name: cells[row] for name, cells in own.items() if cells[row]},
        )
        with _at(table, row):
            before = register(records, subject)
        if before is None:
            result.added += 1
        elif changes := _changes(before, registered(records, subject_id)):
            result.changes.append(f"{subject_id}: {changes}")
        else:
            result.unchanged += 1
    if table.others:
        result.notes.append(f"Kept as the lab's own columns: {', '.join(table.others)}.")
    if "baseline_weight_g" not in table:
        result.notes.append(
            "No column is a baseline weight. To name one: --column baseline_weight_g=HEADING"
        )
    return result


def import_weights(records: Records, source: Source) -> Imported:
    """Takes a row for each weighing, a column for each date, or a column for each animal."""
    subjects = all_subjects(records)
    table = source.read(WEIGHT_COLUMNS, [])
    result, first_rows = _begun(table), dict[tuple[str, date], tuple[int, float]]()
    reasons, stored = table.text("reason"), []
    for row, subject_id, day, weight_g in _weighings(table, source.date_order, subjects):
        if math.isnan(weight_g):
            continue
        with _at(table, row):
            subject = subjects.get(key(subject_id)) or registered(records, subject_id)
            if day is None:
                raise BadInput(f"the weight of {subject.id} has no date. Fill it in.")
            first, first_g = first_rows.setdefault((subject.id, day), (row, weight_g))
            if first_g != weight_g:
                raise BadInput(
                    f"{subject.id} has another weight for {day} on line {table.lines[first]}. "
                    "Keep one."
                )
            if (before_g := weight_on(records, subject, day)) == weight_g:
                result.unchanged += 1
                continue
            store_weight(records, subject, day, weight_g, reasons[row] or None)
        stored.append((row, subject, day))
        if before_g is None:
            result.added += 1
        else:
            result.changes.append(f"{subject.id} on {day}: {before_g:g} g is now {weight_g:g} g")
    # Only now are all neighbours known. Of two weights that disagree, the later one is named.
    stored.sort(key=lambda each: each[2])
    for side in ("<", ">"):
        for row, subject, day in stored:
            with _at(table, row):
                check_no_jump(records, subject, day, side)
    return result


def _weighings(
    table: Table, order: DateOrder | None, subjects: Mapping[str, Subject]
) -> Iterator[tuple[int, str, date | None, float]]:
    def grams(name: str) -> Iterator[tuple[int, float]]:
        return enumerate(table.numbers(name, allow_missing=True, unit="g"))

    # A heading that begins with a digit is taken for a date, so that a mistyped one is reported.
    dated = [each for each in table.others if each[0].isdigit() or looks_like_date(each)]
    if all(name in table for name in ("id", "date", "weight_g")):
        _check_length(table, len(table), MOST_WEIGHTS)
        ids, days = _ids(table), table.dates("date", order)
        yield from ((row, ids[row], days[row], weight_g) for row, weight_g in grams("weight_g"))
    elif "id" in table and dated:
        _check_length(table, len(table) * len(dated), MOST_WEIGHTS)
        ids = _ids(table)
        try:
            days = parse_dates([table.headings[each] for each in dated], order)
        except BadCell as bad:
            raise BadInput(f"{table.path}: the heading '{dated[bad.row]}' {bad.problem}") from None
        for heading, day in zip(dated, days, strict=True):
            yield from ((row, ids[row], day, weight_g) for row, weight_g in grams(heading))
    elif "date" in table and any(key(heading) in subjects for heading in table.others):
        _check_length(table, len(table) * len(table.others), MOST_WEIGHTS)
        days = table.dates("date", order)
        for heading in table.others:
            if heading_key(heading) not in ("note", "notes", "comment", "comments", "day"):
                yield from ((row, heading, days[row], weight_g) for row, weight_g in grams(heading))
    else:
        absent = [name for name in ("id", "date", "weight_g") if name not in table]
        raise BadInput(
            f"{table.path} has no column for {' or '.join(absent)} (it has "
            f"{', '.join(table.headings.values()):.200}). "
            f"Name it with `--column {absent[0]}=HEADING`."
        )


def _begun(table: Table) -> Imported:
    return Imported(notes=[f"Read the sheet '{table.sheet}' only."] if table.sheet else [])


def _without_summary(table: Table) -> Table:
    """A sheet often ends in rows of totals or means, which are no animals."""
    labels, end = table.text("id" if "id" in table else "date"), len(table)
    for row in reversed(range(end)):
        if (label := heading_key(labels[row])) in SUMMARIES:
            end = row
        elif label not in _AFTER_SUMMARIES:
            break
    columns = {name: cells[:end] for name, cells in table.columns.items()}
    return replace(table, lines=table.lines[:end], columns=columns)


def _ids(table: Table) -> list[str]:
    if "" in (ids := table.text("id")):
        raise table.error(ids.index(""), "the ID is missing. Fill it in, or delete the row.")
    return [unicodedata.normalize("NFC", each) for each in ids]  # A Mac may split ë in two.


def _changes(before: Subject, after: Subject) -> str:
    was = before.details()
    return ", ".join(
        f"{name} {was[name]} is now {value}" if name in was else f"{name} is {value}"
        for name, value in after.details().items()
        if was.get(name) != value
    )


def _check_length(table: Table, entries: int, most: int) -> None:
    if not 0 < entries <= most:
        problem = f"over {most:,} entries. Split it" if entries else "only a header. Fill it in"
        raise BadInput(f"{table.path} has {problem}.")


@contextmanager
def _at(table: Table, row: int) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise table.error(row, str(error)) from None
