"""A function's signature as a JSON schema, and the check of a model's arguments against it."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser
import pydantic
from pydantic.json_schema import GenerateJsonSchema

from .model import Json


class _LeanSchema(GenerateJsonSchema):
    """Titles only repeat the names, and are paid for in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def emit_warning(self, kind: Any, detail: str) -> None:
        pass  # Only about defaults that JSON cannot spell.


class Arguments:
    def __init__(self, name: str, function: Callable[..., Any], context_type: type) -> None:
        self.description, notes = _read_docstring(inspect.getdoc(function) or "")
        self._context_type = context_type
        try:
            self._signature = inspect.signature(function, eval_str=True)
            self._parameters = list(self._signature.parameters.values())
            # Numbered fields, since a parameter may be called `json`, `copy` or `_x`.
            fields: Json = {
                f"p{number}": _field(parameter, notes.get(parameter.name))
                for number, parameter in enumerate(self._parameters)
                if parameter.annotation is not context_type
            }
            config = pydantic.ConfigDict(extra="forbid")
            self._model = pydantic.create_model(name, __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_LeanSchema)
        except (NameError, TypeError, pydantic.PydanticUserError) as error:
            cause = str(error).split(". ")[0].splitlines()[0]
            raise TypeError(
                f"Cannot make a tool of {name}: {cause}. Use named parameters whose types JSON "
                "can carry: str, int, float, bool, list, dict, Literal, Enum or a dataclass."
            ) from None
        for noise in ("title", "additionalProperties"):
            self.schema.pop(noise, None)

    def validate(self, given: Json) -> Json:
        """The arguments as their declared types, or a ValueError that lists every problem."""
        try:
            parsed = self._model.model_validate_json(json.dumps(given))
        except pydantic.ValidationError as error:
            problems = [
                f"- {'.'.join(map(str, problem['loc']))}: {problem['msg']}"
                for problem in error.errors()
            ]
            raise ValueError("\n".join(problems)) from None
        return {self._parameters[int(field[1:])].name: value for field, value in parsed}

    def bind(self, values: Json, context: object) -> inspect.BoundArguments:
        bound = self._signature.bind_partial()
        for parameter in self._parameters:
            is_context = parameter.annotation is self._context_type
            bound.arguments[parameter.name] = context if is_context else values[parameter.name]
        return bound


def _field(parameter: inspect.Parameter, note: str | None) -> tuple[Any, Any]:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise TypeError(f"it takes {parameter}")
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    described: Json = {"description": note} if note else {}
    field = pydantic.Field(alias=parameter.name, **described)
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[annotation, field], default


def _read_docstring(text: str) -> tuple[str, dict[str, str | None]]:
    parsed = docstring_parser.parse(text)
    if not parsed.params:
        return text, {}
    returns = parsed.returns and parsed.returns.description
    parts = [(parsed.description or "").strip(), f"Returns: {returns}" if returns else ""]
    notes = {parameter.arg_name: parameter.description for parameter in parsed.params}
    return "\n".join(filter(None, parts)), notes
