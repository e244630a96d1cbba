"""The manual's reference and the commands' help are made from the public docstrings."""

import inspect

import pytest

import taxasieve
from taxasieve.cli.help import explanations

PUBLIC = {name: getattr(taxasieve, name) for name in taxasieve.__all__}
for kind in (taxasieve.Model, taxasieve.Results):
    PUBLIC |= {f"{kind.__name__}.{n}": getattr(kind, n) for n in vars(kind) if n[0] != "_"}
FUNCTIONS = {name: each for name, each in PUBLIC.items() if inspect.isroutine(each)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_and_result_is_explained(name):
    signature, docstring = inspect.signature(FUNCTIONS[name]), inspect.getdoc(FUNCTIONS[name])
    explained = explanations(docstring)
    assert list(explained) == [each for each in signature.parameters if each != "self"]
    assert all(text.endswith(".") for text in explained.values())
    assert ("\nReturns:\n" in docstring) == (signature.return_annotation is not None)


def test_an_explanation_may_take_several_lines():
    docstring = "Does.\n\nArgs:\n    a: One\n        b: two.\n    c: Three.\n\nReturns:\n    d: No."
    assert explanations(docstring) == {"a": "One b: two.", "c": "Three."}
