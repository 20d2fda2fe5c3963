"""Each animal's weight, day by day. A day's last entry holds, and the earlier ones are kept."""

from dataclasses import dataclass
from datetime import date, datetime

from rigloop.configs.study import WeightLimits
from rigloop.core.errors import BadInput
from rigloop.lab.records import Records
from rigloop.lab.subjects import Subject, key

LARGEST_DAILY_CHANGE = 0.2
LARGEST_LOSS = 0.4  # over any time, or 2.2 for 22 would pass after a week away
HIGHEST_PERCENT = 130  # of baseline, for an animal on restriction
_OR = "or give a --reason to run all the same."


@dataclass(frozen=True)
class Weight:
    date: date
    weight_g: float
    reason: str | None


def weights_of(records: Records, subject: Subject) -> list[Weight]:
    """One a day, oldest first."""
    rows = records.execute(
        "SELECT date, weight_g, reason, max(number) FROM weights WHERE subject = ? GROUP BY date",
        [key(subject.id)],
    )
    return [
        Weight(date.fromisoformat(day), grams, reason) for day, grams, reason, _ in sorted(rows)
    ]


def weight_on(records: Records, subject: Subject, day: date) -> float | None:
    query = "SELECT weight_g FROM weights WHERE subject = ? AND date = ? ORDER BY number DESC"
    row = records.execute(query, [key(subject.id), day.isoformat()]).fetchone()
    return float(row[0]) if row else None


def weight_story(records: Records, subject: Subject, day: date, weight_g: float) -> str:
    def in_words(grams: float) -> str:
        percent = subject.percent_of_baseline(grams)
        return f"{grams:g} g" if percent is None else f"{grams:g} g ({percent:.1f} %)"

    earlier = [each for each in weights_of(records, subject) if each.date < day][:-6:-1]
    history = ", ".join(f"{in_words(each.weight_g)} on {each.date}" for each in earlier)
    return f"{subject.id} weighs {in_words(weight_g)}." + f" Before: {history}." * bool(history)


def record_weight(
    records: Records, subject: Subject, day: date, weight_g: float, reason: str | None = None
) -> None:
    """A jump that looks like a slip is refused, unless a reason says that it is real."""
    if weight_on(records, subject, day) != weight_g:
        store_weight(records, subject, day, weight_g, reason)
        for side in "" if reason else "<>":
            check_no_jump(records, subject, day, side)


def store_weight(
    records: Records, subject: Subject, day: date, weight_g: float, reason: str | None
) -> None:
    subject.check_weight(weight_g)
    if day > date.today() or (subject.date_of_birth and day < subject.date_of_birth):
        when = "is still to come" if day > date.today() else f"is before {subject.id} was born"
        raise BadInput(f"A weight is dated {day}, which {when}. Correct the date.")
    records.execute(
        "INSERT INTO weights SELECT :subject, :date, count(*), :grams, :reason, :now FROM weights"
        " WHERE subject = :subject AND date = :date",
        {
            "subject": key(subject.id),
            "date": day.isoformat(),
            "grams": weight_g,
            "reason": reason,
            "now": datetime.now().astimezone().isoformat(timespec="seconds"),
        },
    )


def check_no_jump(records: Records, subject: Subject, day: date, side: str) -> None:
    """Compares a stored weight with the one before (`side` is <) or after (>), allowing 20 % for
    each day between. A reason stored with the later one explains the jump."""
    rows = records.execute(
        "SELECT date, weight_g, reason, max(number) FROM weights"
        f" WHERE subject = ? AND date {side}= ? GROUP BY date"
        f" ORDER BY date {'DESC' if side == '<' else 'ASC'} LIMIT 2",
        [key(subject.id), day.isoformat()],
    ).fetchall()
    if len(rows) < 2 or max(rows)[2]:
        return
    (first, first_g, *_), (last, last_g, *_) = sorted(rows)
    change, days = last_g / first_g - 1, (date.fromisoformat(last) - date.fromisoformat(first)).days
    if round(abs(change), 9) >= round(LARGEST_DAILY_CHANGE * days, 9) or change <= -LARGEST_LOSS:
        raise BadInput(
            f"{subject.id} goes from {first_g:g} g on {first} to {last_g:g} g on {last}, a "
            f"jump of {100 * change:+.0f} %. Correct it, or give a reason if it is right."
        )


@dataclass(frozen=True)
class Verdict:
    sentence: str
    fix: str = ""
    """What must be done before a session can start, if anything."""

    @property
    def stops(self) -> bool:
        return bool(self.fix)


def judge(subject: Subject, weight_g: float | None, limits: WeightLimits | None) -> Verdict | None:
    """What is wrong with today's weight, if anything."""
    if limits is None:
        return None
    if weight_g is None:
        return Verdict(f"{subject.id} has not been weighed today.", f"Weigh it, {_OR}")
    if (percent := subject.percent_of_baseline(weight_g)) is None:
        return Verdict(
            f"{subject.id} has no baseline weight to compare with.",
            f"Set it with `rigloop subjects add --baseline-g`, {_OR}",
        )
    state = f"{subject.id} weighs {weight_g:g} g, {percent:.1f} % of baseline"
    if percent < limits.floor_percent:
        return Verdict(
            f"{state}, below the floor of {limits.floor_percent:g} %.",
            f"Feed it and let it rest, {_OR}",
        )
    if percent < limits.target_percent:
        return Verdict(f"{state}, below the target of {limits.target_percent:g} %.")
    if percent > HIGHEST_PERCENT:
        return Verdict(f"{state}. Check both weights before giving a dose by weight.")
    return None
