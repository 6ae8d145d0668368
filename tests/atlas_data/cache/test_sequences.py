import pytest
from hypothesis import given
from hypothesis import strategies as st

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.sequences import Access, AnySm, SequenceError, parse, spell


def written(text):
    return " ".join(map(str, parse(text)))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("A B A C A?", "A B A C A?"),
        ("ABACA?", "A B A C A?"),
        ("a, b;\tc?\r\n", "A B C?"),
        ("\ufeffA\u00a0B", "A B"),
        ("0 1 26 27?", "A B A1 B1?"),
        ("A..D D..B?", "A B C D D? C? B?"),
        ("Y..B1", "Y Z A1 B1"),
        ("(A B)*2 C*2", "A B A B C C"),
        ("((A)*2 B) * 2", "A A B A A B"),
        ("C- C+ F−", "C- C+ F-"),
        ("C-C+F-", "C- C+ F-"),
        ("ST:A atom: B Evict-Last:C first:D", "store:A atomic:B evict_last:C evict_first:D"),
        ("atomic:(A store:B)@far?", "atomic:A@far? store:B@far"),
        ("“[A B]×2 C ?”", "A B A B C?"),
        ("A\N{RIGHT SINGLE QUOTATION MARK} @ far", "A'@far"),
        ("A'..B'@FAR A?@sm12 A@near", "A'@far B'@far A@12? A"),
    ],
)
def test_sequences_are_read_as_people_type_them(typed, meant):
    assert written(typed) == meant


def test_every_field_of_an_access_is_read():
    assert parse("atomic:B1'@far+") == [Access(27, Op.ATOMIC, AnySm.FAR, True, True, True)]


@pytest.mark.parametrize(
    ("typed", "place", "problem"),
    [
        ("A B $", 5, "expected a line"),
        ("A store B", 3, "store:A"),
        ("A STORE B", 3, "store:A"),
        ("A stor:B", 3, "no operation stor"),
        ("A store:", 9, "needs a line"),
        ("A (B C", 3, "never closed"),
        ("A B)", 4, "closes nothing"),
        ("A ()?", 3, "empty"),
        ("A*0", 2, "count"),
        ("A*", 2, "count"),
        ("(A*999)*999", 8, "at most 4000"),
        ("0..999999", 1, "at most 4000"),
        ("A@there", 2, "near, far"),
        ("store:A?", 8, "neither hit nor miss"),
        ("A-D", 2, "A..D"),
        ("abc", 1, "not a line"),
        ("(A B)x3", 6, "for a repeat"),
        ("0x80", 2, "for a repeat"),
        ("3A", 2, "not both"),
        ("1,024", 3, "thousands"),
        ("A A0", 3, "same line"),
    ],
)
def test_an_error_gives_the_place(typed, place, problem):
    with pytest.raises(SequenceError, match=problem) as caught:
        parse(typed)
    message, shown, caret = str(caught.value).split("\n")
    assert f"character {place}:" in message
    assert (shown, caret) == (f"  {typed}", " " * (place + 1) + "^")


def test_an_empty_sequence_is_refused():
    with pytest.raises(SequenceError, match="empty"):
        parse(" , ")


def test_a_spelled_trace_reads_back():
    trace = parse(spell([0, 30, 0], [False, False, True]))
    assert [(access.line, access.expected) for access in trace] == [(0, False), (30, False), (0, True)]


@given(st.text("ABa019 ()*?+-'@.:,stfarKİ\n", max_size=14))
def test_any_text_is_read_or_refused_and_what_is_read_reads_back(text):
    try:
        accesses = parse(text)
    except SequenceError:
        return
    assert parse(" ".join(map(str, accesses))) == accesses
