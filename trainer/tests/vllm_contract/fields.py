"""Holds a body to one of a server's pydantic models."""

import json

from pydantic import BaseModel, TypeAdapter


def undeclared(parsed, given, where):
    """Yields the fields of `given` that its model does not declare, and so ignores in silence."""
    if isinstance(parsed, BaseModel) and isinstance(given, dict):
        declared = {field.alias or name: name for name, field in type(parsed).model_fields.items()}
        for name, value in given.items():
            if name in declared:
                yield from undeclared(getattr(parsed, declared[name]), value, f"{where}.{name}")
            else:
                yield f"{where}.{name} is not declared"
    elif isinstance(parsed, list) and isinstance(given, list):
        for item, value in zip(parsed, given, strict=True):
            yield from undeclared(item, value, f"{where}[]")


def validate(model, body, where):
    try:
        # Validators change their input, so they get a copy.
        parsed = TypeAdapter(model).validate_json(json.dumps(body))
    except Exception as error:
        yield f"{where} is invalid: {error}"
    else:
        yield from undeclared(parsed, body, where)
