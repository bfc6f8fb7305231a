"""GitHub's published OpenAPI description and GraphQL schema."""

import json
import re
from functools import cache
from pathlib import Path

import graphql
import jsonschema_rs
import pytest

OCTOKIT = Path(__file__).with_name("node_modules") / "@octokit"
_PLAIN = {"string": "text", "integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}
_FORMATTED = {"date-time": "2020-01-01T00:00:00Z", "uri": "https://github.example/", "email": "a@example.org"}


def require():
    if not OCTOKIT.exists():
        pytest.skip("needs GitHub's schemas; `make programs` installs them")


@cache
def _description():
    return json.loads((OCTOKIT / "openapi/generated/api.github.com.json").read_bytes())


@cache
def graphql_schema():
    introspection = json.loads((OCTOKIT / "graphql-schema/schema.json").read_bytes())
    return graphql.build_client_schema(introspection, assume_valid=True)


def _expanded(node):
    """As plain JSON Schema, without `$ref` and `nullable`."""
    if isinstance(node, list):
        return [_expanded(each) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return _expanded(_description()["components"][section][name])
    plain = {key: _expanded(value) for key, value in node.items() if key not in ("example", "examples")}
    return {"anyOf": [{"type": "null"}, plain]} if plain.pop("nullable", False) else plain


def _completed(schema, value=...):
    """`value`, with a placeholder for each required field that it lacks. It may have no undescribed field."""
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        if value is not ... and value is not None:
            choices = [each for each in choices if _describes(each, value)]
        assert choices, f"nothing describes {value}"
        return _completed(choices[0], value)
    if "allOf" in schema:
        return _completed(schema["allOf"][0], value)
    if value is ...:
        kind = schema.get("type", "object")
        value = (
            schema["enum"][0] if "enum" in schema else _FORMATTED.get(schema.get("format"), _PLAIN.get(kind))
        )
    if isinstance(value, list):
        return [_completed(schema["items"], each) for each in value]
    if isinstance(value, dict):
        assert _describes(schema, value), f"undescribed fields among {[*value]}"
        names = {*value, *schema.get("required", ())}
        return {name: _completed(schema["properties"][name], value.get(name, ...)) for name in names}
    return value


def _describes(schema, value):
    if isinstance(value, dict):
        return schema.get("type") != "null" and value.keys() <= schema.get("properties", {}).keys()
    return schema.get("type") != "null"


class Operation:
    """One route of the REST API."""

    def __init__(self, method, template):
        self._described = _expanded(_description()["paths"][template][method.lower()])

    def check_request(self, query, body):
        assert query.keys() <= {each["name"] for each in self._described["parameters"]}, query
        for each in self._described["parameters"]:
            if each["name"] in query and "enum" in each["schema"]:
                assert query[each["name"]] in each["schema"]["enum"], query
        if body is not None:
            schema = self._described["requestBody"]["content"]["application/json"]["schema"]
            assert _describes(schema, body), body
            jsonschema_rs.Draft4Validator(schema).validate(body)

    def answer(self, status, value):
        """The whole answer, once it is shown to be valid."""
        schema, validator = _answer_schema(self, status)
        validator.validate(whole := _completed(schema, value))
        return whole

    def schema_of(self, status):
        return self._described["responses"][str(status)]["content"]["application/json"]["schema"]


@cache
def _answer_schema(operation, status):
    schema = operation.schema_of(status)
    return schema, jsonschema_rs.Draft4Validator(schema, validate_formats=True)


operation = cache(Operation)


@cache
def pattern(template):
    return re.compile(re.sub(r"\{\w+\}", "([^/]+)", template))
