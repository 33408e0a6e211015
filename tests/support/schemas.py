import json

from jsonschema import Draft202012Validator

from support.generated import ROOT


def validator(name, closed=True):
    """If `closed`, a field that the schema does not list is an error too."""
    schema = json.loads((ROOT / "docs" / "schemas" / f"{name}.json").read_text())
    Draft202012Validator.check_schema(schema)
    for shape in schema["$defs"].values() if closed else ():
        shape["additionalProperties"] = False
    return Draft202012Validator(schema)
