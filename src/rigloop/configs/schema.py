"""Validation of anything a user wrote, with errors that name the file, the key and the fix."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails, to_json

from rigloop.core.errors import BadInput, suggest

MAX_FILE_BYTES = 1_000_000


class Schema(BaseModel):
    """A table of a TOML file. Unknown keys, wrong types, NaN and infinity are all refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


T = TypeVar("T")
S = TypeVar("S", bound=BaseModel)


def validate(schema: type[S], data: Mapping[str, Any], where: str, prefix: str = "") -> S:
    """`data` as a `schema`. `where` names the file, and `prefix` the table within it."""
    try:
        # As JSON, strict mode takes a list for a tuple and text for a path, but not true for 1.
        return schema.model_validate_json(to_json(data), strict=True)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise BadInput(f"{where}: {_explain(schema, first, prefix)}") from None


def read_text(path: Path) -> str:
    """A rig, experiment, study or task file's text."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{path} is over 1 MB, too large for this kind of file. Check the path.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def parse_toml(text: str, where: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "Text goes in straight quotes, and a Windows path in 'single quotes'."
        raise BadInput(f"{where} is not valid TOML: {error}. {hint}") from None
    except RecursionError:
        raise BadInput(f"{where} is nested too deeply to be a settings file.") from None


def with_absolute_paths(
    schema: type[BaseModel], data: Mapping[str, Any], folder: Path
) -> dict[str, Any]:
    """`data` with each value that `schema` types as a path taken from `folder`."""

    def absolute(value: Any) -> Any:
        if isinstance(value, list):
            return [absolute(each) for each in value]
        if type(value) is not str:
            return value
        # Path.expanduser raises on a name such as Excel's "~$book.xlsx".
        return str((folder / os.path.expanduser(value)).resolve())  # noqa: PTH111

    result = dict(data)
    for key in data.keys() & schema.model_fields.keys():
        annotation = schema.model_fields[key].annotation
        if (inner := _class_in(annotation, BaseModel)) and isinstance(data[key], dict):
            result[key] = with_absolute_paths(inner, data[key], folder)
        elif _class_in(annotation, Path):
            result[key] = absolute(data[key])
    return result


def _explain(schema: type[BaseModel], error: ErrorDetails, prefix: str) -> str:
    # Pydantic names the member of a union that it tried as if it were a key.
    steps = [step for step in error["loc"] if step not in ("int", "float", "str")]
    key = ".".join(str(step) for step in (prefix, *steps) if step != "")
    if error["type"] == "extra_forbidden":
        *parents, name = error["loc"]
        return f"unknown key '{key}'. {suggest(str(name), _keys_under(schema, parents))}"
    if error["type"] == "missing":
        return f"'{key}' is missing. Add it."
    problem = error["msg"].removeprefix("Value error, ").replace("Input should", "It should")
    if isinstance(error["input"], dict):
        return f"{key}: {problem}" if key else problem
    return f"{key} = {error['input']!r:.80} is not valid. {problem.rstrip('.')}."


def _keys_under(schema: type[BaseModel], parents: list[int | str]) -> list[str]:
    for step in parents:
        if field := schema.model_fields.get(str(step)):
            schema = _class_in(field.annotation, BaseModel) or schema
    return list(schema.model_fields)


def _class_in(annotation: Any, base: type[T]) -> type[T] | None:
    if isinstance(annotation, type) and issubclass(annotation, base):
        return annotation
    return next(filter(None, (_class_in(each, base) for each in get_args(annotation))), None)
