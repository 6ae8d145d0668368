import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gematlas.atlas_data.formats.mt4g import Mt4gError, read_mt4g
from gematlas.atlas_data.util.text import typed_path
from gematlas.atlas_data.util.text_files import TextFileError, read_text, text_of

MT4G = Path(__file__).parents[2] / "fixtures" / "mt4g" / "h100.json"
ENCODINGS = st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"])
COMMENTS = st.text("az09 \t#-{", max_size=8) | st.sampled_from(["5 µs – größe", "josé", "缓存大小", "размер"])
LINES = st.lists(COMMENTS.map("-gpgpu_n_mem 32 # {}".format), min_size=1, max_size=5)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "bytes", "1,5", "n/a"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["value", "unit", "mean", "size", "confidence"]), inner, max_size=3)
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("text") / "saved"


@given(LINES, LINE_ENDS, ENCODINGS, st.sampled_from(["", "\ufeff"]))
def test_text_reads_back_however_it_was_saved(lines, end, encoding, mark):
    assert text_of((mark + end.join(lines)).encode(encoding), "f") == "\n".join(lines)


@given(st.text("az09 ,#é€ëüç跪箔赤", max_size=20))
def test_valid_utf_8_is_never_taken_for_another_encoding(name):
    text = f"name,trace,cycles\n{name},traces/first,1234567\n"
    assert text_of(text.encode(), "f") == text


def test_what_is_not_unicode_is_taken_for_windows_text():
    assert text_of("5 µs, 3 €\r\n\x1a".encode("cp1252"), "f") == "5 µs, 3 €\n"


@pytest.mark.parametrize(
    ("comment", "encoding"),
    [("这是缓存大小", "gbk"), ("日本語、のコメント", "cp932"), ("размер кэша", "cp1251")],
)
def test_a_comment_in_another_code_page_leaves_the_rest_readable(comment, encoding):
    lines = text_of(f"-gpgpu_n_mem 32 # {comment}\n-gpgpu_n_clusters 80".encode(encoding), "f").split("\n")
    assert [line.partition(" #")[0] for line in lines] == ["-gpgpu_n_mem 32", "-gpgpu_n_clusters 80"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "Cannot read"), (b"x" * 101, "larger than"), (b"\x89" + bytes(50) + b"!", "not a text")],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, content, cause):
    if content:
        (tmp_path / "f").write_bytes(content)
    with pytest.raises(TextFileError, match=cause):
        read_text(tmp_path / "f", 100)


def test_a_pasted_path_loses_only_its_quotes():
    assert typed_path(' "~/my – card.h5"\n') == Path.home() / "my – card.h5"
    assert typed_path("~nobody-of-this-name/a") == Path("~nobody-of-this-name/a")


@settings(max_examples=20)
@given(LINE_ENDS, ENCODINGS, st.sampled_from(["", "\ufeff"]), st.sampled_from([None, 2, "\t"]), st.booleans())
def test_an_mt4g_file_gives_the_same_findings_however_it_was_saved(file, end, encoding, mark, indent, sort):
    text = json.dumps(json.loads(MT4G.read_bytes()), indent=indent, sort_keys=sort)
    file.write_bytes((mark + text.replace("\n", end)).encode(encoding))
    assert read_mt4g(file) == read_mt4g(MT4G)


@given(st.data(), JSON)
def test_an_mt4g_file_with_anything_in_any_place_is_read_or_refused(file, data, stranger):
    part = document = json.loads(MT4G.read_bytes())
    while True:
        key = data.draw(st.sampled_from(sorted(part)))
        if not (isinstance(part[key], dict) and part[key] and data.draw(st.integers(0, 4))):
            break
        part = part[key]
    part[key] = stranger
    file.write_text(json.dumps(document))
    with suppress(Mt4gError):
        assert read_mt4g(file).name.isprintable()
