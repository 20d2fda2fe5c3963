"""A task's settings, validated by the types that it declares."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field, PydanticUserError, create_model
from pydantic_core import from_json, to_json

from rigloop.configs.experiment import Layer, Options, merged
from rigloop.configs.schema import Schema, validate, with_absolute_paths
from rigloop.core.declarations import REQUIRED, Setting, declarations, once_per_class
from rigloop.core.errors import BadInput
from rigloop.core.task import Task

MAX_DURATION_S = 30 * 24 * 3600


@once_per_class
def settings_schema(task_class: type[Task]) -> type[Schema]:
    """Every key is optional in it, so that it can validate one layer or one change."""
    fields: dict[str, Any] = {
        name: (_bounded(name, setting), None)
        for name, setting in declarations(task_class).settings.items()
    }
    try:
        schema: type[Schema] = create_model("Settings", __base__=Schema, **fields)
        schema.model_rebuild()
    except PydanticUserError:
        raise BadInput(
            f"{task_class.__name__} has a setting of a type that TOML cannot hold. Use numbers, "
            "text, paths and lists, or start the field's name with _."
        ) from None
    return schema


def _bounded(name: str, setting: Setting) -> Any:
    if name == "duration_s":
        return Annotated[float, Field(gt=0, le=MAX_DURATION_S)]
    is_span = name.endswith("_s") and setting.annotation in (float, int, int | float)
    if is_span and isinstance(setting.default, int | float) and setting.default > 0:
        return Annotated[setting.annotation, Field(ge=0)]
    return setting.annotation


def typed(task_class: type[Task], values: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Settings written as JSON or TOML, as the types that the task declares."""
    model = validate(settings_schema(task_class), values, where)
    return {name: getattr(model, name) for name in values}


def as_json(value: Any) -> Any:
    return from_json(to_json(value, inf_nan_mode="null", serialize_unknown=True))


def changed(task_class: type[Task], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the stored settings that are not the task's own defaults."""
    defaults = {name: each.default for name, each in declarations(task_class).settings.items()}
    return {
        name: value
        for name, value in settings.items()
        if defaults.get(name, REQUIRED) is REQUIRED or as_json(defaults[name]) != value
    }


def resolve(
    task_class: type[Task], layers: Iterable[Layer]
) -> tuple[dict[str, Any], dict[str, Any], Options]:
    """Every setting as JSON, the variables given a starting value, and the other tables.

    Later layers win. Each is validated as it is added, so an error names the right place.
    """
    declared = declarations(task_class)
    schema = settings_schema(task_class)
    table_names = Options.model_fields.keys() - declared.settings.keys()
    given: dict[str, Any] = {}
    tables: dict[str, Any] = {}
    variables: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    options = Options()
    for layer in layers:
        values = dict(layer.values)
        variables |= {name: values.pop(name) for name in declared.variables if name in values}
        _check_variables(task_class, variables, layer.where)
        own_tables = {name: values.pop(name) for name in table_names if name in values}
        tables = merged(tables, with_absolute_paths(Options, own_tables, layer.folder))
        options = validate(Options, tables, layer.where)
        given = merged(given, with_absolute_paths(schema, values, layer.folder))
        settings = typed(task_class, given, layer.where)
    settings = {name: each.default for name, each in declared.settings.items()} | settings
    for name, value in settings.items():
        if value is REQUIRED:
            raise BadInput(f"The setting '{name}' has no default. Give it with --set {name}=….")
    validate(schema, {"duration_s": settings["duration_s"]}, task_class.__name__)
    return as_json(settings), variables, options


def _check_variables(task_class: type[Task], values: Mapping[str, Any], where: str) -> None:
    for name, value in values.items():
        initial = declarations(task_class).variables[name].initial
        numbers = {type(initial), type(value)} <= {int, float}
        if initial is not None and not numbers and type(value) is not type(as_json(initial)):
            raise BadInput(f"{where}: {name} = {value!r} is not valid. Give one like {initial!r}.")
