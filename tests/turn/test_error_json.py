import json

import pytest

from loopmode.turn.error_json import without_json

ERROR = json.dumps({"type": "error", "error": {"type": "overloaded_error", "message": 'It is "busy"'}, "id": 7})


@pytest.mark.parametrize(
    "body",
    [ERROR, f"[{ERROR}]", ERROR[:-8], json.dumps({"error": {"message": ERROR}}), '{"detail": "It is \\"busy\\""}'],
)
def test_json_is_shown_as_its_message(body):
    assert without_json(f"API Error: 529 {body}") == 'API Error: 529 It is "busy"'


@pytest.mark.parametrize("text", ['500 {"code": 17}', "a {brace}", '{"a": ' * 5000])
def test_json_without_a_message_is_kept(text):
    assert without_json(text) == text
