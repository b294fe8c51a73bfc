"""The JSON that the release gave. Fields may be added to it, and its wording may change."""

from types import UnionType

STEP = {
    "number": int,
    "at_ms": int,
    "client": str | None,
    "api": str | None,
    "injected": bool,
    "text": str,
}
FINDING = {
    "kind": str,
    "severity": str,
    "blame": str,
    "summary": str,
    "records": list,
    "steps": list,
    "advice": str,
    "times": int,
}
VIOLATION = FINDING | {
    "severity": "violation",
    "blame": "application",
    "records": [{"topic": str, "partition": int, "offset": int, "label": str}],
}
VERDICT = {
    "outcome": str,
    "findings": list,
    "promises": [{"promise": str, "inputs": int, "outputs": int}],
    "doubts": list,
}
FAULT = {"id": int, "action": str, "hits": int, "held": int}


def assert_shape(value: object, shape: object, at: str = "$") -> None:
    """A shape is a type, a value, some of an object's fields, or a list of one shape.

    Such a list asks for at least one element, so that its shape is always put to the test.
    """
    match shape, value:
        case dict(), dict():
            for name, field in shape.items():
                assert name in value, f"{at}.{name} is missing from {value}"
                assert_shape(value[name], field, f"{at}.{name}")
        case [element], [_, *_]:
            for index, each in enumerate(value):
                assert_shape(each, element, f"{at}[{index}]")
        case type() | UnionType(), _:
            assert isinstance(value, shape), f"{at} is {value!r}, and was {shape}"
        case _:
            assert value == shape, f"{at} is {value!r}, and was {shape!r}"
