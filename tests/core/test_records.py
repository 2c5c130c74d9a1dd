import json

from loopmode.core import records


def test_a_record_survives_the_log_and_an_error_has_a_class():
    entry = records.Entry(1.5, records.Failed(iteration=1, kind="limit", message="é\u2028\udce9", wait_seconds=2))
    line = records.encode(entry)
    assert records.decode(line) == entry
    assert (
        json.loads(line).items()
        >= {"v": 2, "ts": "1970-01-01T00:00:01.500Z", "event": "error", "class": "limit"}.items()
    )
