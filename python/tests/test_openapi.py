"""Holds the package's types to the service's specification."""

import msgspec
import yaml
from inputs import ROOT

import memroll
from memroll import _errors

SPEC = yaml.safe_load((ROOT / "internal/app/service/openapi.yaml").read_text())["components"]["schemas"]


def shape(schema, named):
    """Names, types and nulls, spelt the same for OpenAPI and JSON Schema."""
    if "$ref" in schema:
        return shape(named[schema["$ref"].rpartition("/")[2]], named)
    if schema.get("nullable"):
        return (shape({**schema, "nullable": False}, named), None)
    if "anyOf" in schema:
        (kind,) = [option for option in schema["anyOf"] if option != {"type": "null"}]
        return (shape(kind, named), None)
    if "properties" in schema:
        return {name: shape(field, named) for name, field in schema["properties"].items()}
    return [shape(schema["items"], named)] if schema["type"] == "array" else schema["type"]


def test_replies_have_the_specified_fields_and_types():
    for kind in [memroll.Info, memroll.Metadata, memroll.Row, memroll.State]:
        ours = msgspec.json.schema(kind)
        assert shape(ours, ours["$defs"]) == shape(SPEC[kind.__name__], SPEC)
        assert set(ours["$defs"][kind.__name__]["required"]) <= set(SPEC[kind.__name__]["required"])


def test_a_group_has_every_specified_field():
    group = next(memroll.Run(ROOT / "e2e/release/testdata/train").groups())
    assert [name for name in SPEC["Group"]["properties"] if not hasattr(group, name)] == []


def test_errors_are_told_apart_by_specified_codes():
    assert set(_errors._BY_CODE) <= set(SPEC["Error"]["properties"]["error"]["properties"]["code"]["enum"])
