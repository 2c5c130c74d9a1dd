from loopmode.core.paths import Change
from loopmode.files import fingerprint


def test_undoing_work_undoes_its_fingerprint():
    there, back = [Change("a", "1", "2"), Change("b", None, "3")], [Change("b", "3", None), Change("a", "2", "1")]
    assert fingerprint.advance("", there) != fingerprint.UNTOUCHED
    assert fingerprint.advance(fingerprint.advance("", there), back) == fingerprint.UNTOUCHED


def test_the_checks_output_is_not_work_but_what_it_only_formats_is():
    output, source = Change("out.log", "1", "2"), Change("a.py", "1", "2")
    assert fingerprint.check_writes([output, source], [output, source], known=["out.log"]) == ("out.log",)


def test_a_fingerprint_is_remembered_with_its_first_iteration(tmp_path):
    assert [fingerprint.first_seen(tmp_path / "seen", name, number) for number, name in enumerate("abab")] == [
        0,
        1,
        0,
        1,
    ]
