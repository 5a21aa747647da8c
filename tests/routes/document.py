"""Holds replies against docs/openapi.yaml."""

import json
import re

import yaml
from jsonschema import Draft202012Validator

from harness import ROOT

PATH = ROOT / "docs/openapi.yaml"
DOCUMENT = yaml.safe_load(PATH.read_text())
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}


def resolved(node):
    if isinstance(node, list):
        return [resolved(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return resolved(DOCUMENT["components"][section][name])
    return {key: resolved(value) for key, value in node.items()}


def closed(schema, is_whole=True):
    """The document lets replies gain members. This copy refuses those that it does not name."""
    schema = dict(schema)
    for key in {"allOf", "anyOf", "oneOf"} & schema.keys():
        schema[key] = [closed(part, is_whole=False) for part in schema[key]]
    if "items" in schema:
        schema["items"] = closed(schema["items"])
    if "properties" in schema:
        schema["properties"] = {key: closed(part) for key, part in schema["properties"].items()}
    return schema | {"unevaluatedProperties": False} if is_whole else schema


def validate(value, schema):
    checker = Draft202012Validator.FORMAT_CHECKER
    Draft202012Validator(schema, format_checker=checker).validate(value)


def items_of(reply):
    lines = reply.text.split("\n")
    if reply.headers["Content-Type"].startswith("text/event-stream"):
        lines = [line.removeprefix("data:") for line in lines if line.startswith("data:")]
    return [json.loads(line) for line in lines if line]


def operation_of(request):
    for method, path in OPERATIONS:
        if method == request.method and re.fullmatch(
            re.sub(r"{\w+}", "[^/]+", path), request.url.path
        ):
            return method, path
    raise AssertionError(f"{request.method} {request.url.path} is not in the document")


def check_reply(reply):
    """Its status must be one that the operation lists by number."""
    operation = resolved(OPERATIONS[operation_of(reply.request)])
    assert str(reply.status_code) in operation["responses"], (reply.request, reply.text)
    promised = operation["responses"][str(reply.status_code)]

    if reply.is_success and reply.request.headers.get("Content-Type") == "application/json":
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        validate(json.loads(reply.request.content), schema)
    for name, header in promised.get("headers", {}).items():
        assert name in reply.headers or not header.get("required"), name
    assert "X-Next-Token" not in reply.headers or "X-Next-Token" in promised["headers"]
    if "content" not in promised:
        assert not reply.content
        return

    content = promised["content"][reply.headers["Content-Type"].partition(";")[0]]
    if "schema" in content:
        validate(reply.json(), closed(content["schema"]))
    if "x-itemSchema" in content:
        schema = closed(content["x-itemSchema"])
        for item in items_of(reply):
            validate(item, schema)
