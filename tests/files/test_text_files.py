"""JSON, tables, Parquet and plain text, as programs write them and as people save them."""

import csv
import datetime
import gzip
import io
import json
import os
import pickle
import random
import tarfile
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmjax.host.files import BadRecord, BadRecords, data_files, read_records
from glmjax.host.files import text as limits

FIELDS = {"prompt": ("prompt", "content"), "answer": ("answer", "summary")}
CLEAN = [{"prompt": "你好, 世界", "answer": "007"}, {"prompt": "<eop>", "answer": "2020-01-01"}]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in CLEAN)
TABLE = 'prompt,answer\n"你好, 世界",007\n<eop>,2020-01-01\n'
TABS = "prompt\tanswer\n你好, 世界\t007\n<eop>\t2020-01-01\n"
cells = st.text(st.sampled_from('ab ",;\t\n|中\u2028\x85')).map("x{}y".format) | st.just('"q"')
quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def write(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write


def values(*args, **options):
    return [record.value for record in read_records(*args, **options)]


LAYOUTS = {
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "lines.txt": LINES,
    "no_suffix": LINES,
    "commas.jsonl": LINES.replace("\n", ",\n"),
    "joined.jsonl": LINES.replace("\n", "\n\ufeff"),
    "upper.JSONL": LINES.replace("prompt", "Content").replace("answer", "SUMMARY "),
    "array.json": json.dumps(CLEAN),
    "array.jsonl": json.dumps(CLEAN),
    "pretty.json": json.dumps(CLEAN, indent=2, ensure_ascii=False),
    "last_comma.json": json.dumps(CLEAN, indent=2).replace("}\n]", "},\n]"),
    "objects.json": "\n".join(json.dumps(each, indent=2) for each in CLEAN),
    "wrapped.json": json.dumps({"version": 1, "data": CLEAN}, indent=1),
    "plain.csv": TABLE,
    "semicolons.csv": "sep=;\n" + TABS.replace("\t", ";"),
    "tabs.csv": TABS,
    "title.csv": "My data,\nExported by,me\n,\n" + TABLE + ",\n",
    "spaces.csv": 'Prompt, Answer\n"你好, 世界", "007"\n<eop>, 2020-01-01\n',
    "padded.csv": TABLE.replace("\n", ",,\n"),
    "joined.csv": TABLE.replace("<eop>", "\ufeffprompt,answer\n<eop>"),
    "reordered.csv": TABLE.replace("<eop>,2020-01-01", "Answer,Prompt\n2020-01-01,<eop>"),
    "comments.csv": "# by me, today\n" * 8 + TABLE,
    "titled.json": json.dumps({"content": "News", "summary": "", "result": {"data": CLEAN}}),
    "plain.tsv": TABS,
    "tabs.txt": TABS,
}
SAVED = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no last end": lambda text: text.rstrip("\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_clean_result_however_it_is_saved(write, name):
    for how, save in SAVED.items():
        assert values(write(name, save(LAYOUTS[name])), FIELDS) == CLEAN, how
    for encoding in ("gb18030", "utf-16"):
        assert values(write(name, LAYOUTS[name].encode(encoding)), FIELDS, encoding=encoding) == CLEAN


def test_a_line_in_another_encoding_is_named(write):
    lines = [LINES.splitlines()[0].encode("gbk" if number == 97 else "utf-8") for number in range(1, 101)]
    with pytest.raises(BadRecord, match=r"mixed\.jsonl, line 97: this is not utf-8 text.*--encoding") as caught:
        values(write("mixed.jsonl", b"\n".join(lines)))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("name", ["lines.jsonl", "pretty.json", "plain.csv", "tabs.txt"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "gb18030"])
def test_an_unnamed_encoding_is_never_misread(write, name, encoding):
    with pytest.raises(ValueError, match=r"not utf-8 text.*--encoding"):
        values(write(name, LAYOUTS[name].encode(encoding)), FIELDS)


def test_all_bad_records_are_listed_with_those_that_a_recipe_rejects(write):
    causes = {
        '{"prompt": "cut",': "not valid JSON",
        '{"prompt": "a"}': "no column 'answer' or 'summary'",
        '{"prompt": "a", "answer": null}': "answer is null",
        "[1, 2]": "expected an object",
        '{"prompt": "\\ud83d", "answer": "b"}': "half of a character",
        '{"prompt": "a", "answer": " "}': "answer is blank",
        '{"prompt": "a", "answer": NaN}': "answer must be text",
        '{"prompt": "a", "answer": true}': "answer must be text",
        '{"prompt": "a", "answer": "b"} x': "more follows",
        "[" * 101 + "]" * 101: "nested 100 deep",
        "[" * 10**5: "nested 100 deep",
        "1" * 10**5: "too many digits",
    }
    bad, good = BadRecords(keep=None), []
    for record in read_records(write("bad.jsonl", "\n".join([*causes, LINES])), FIELDS, skip_bad=bad):
        with bad.at(record):
            good.append(record.text("answer", blank=False))
    assert good == ["007", "2020-01-01"]
    assert [error.line for error in bad.errors] == list(range(1, len(causes) + 1))
    for error, cause in zip(bad.errors, causes.values(), strict=True):
        assert cause in error.cause


def test_plain_skipping_warns_of_the_count(write):
    with pytest.warns(UserWarning, match="skipped 2 bad records; the first is .*line 3"):
        assert values(write("two.jsonl", LINES + "x\ny\n"), FIELDS, skip_bad=True) == CLEAN


def test_numbers_keep_their_spelling(write):
    (record,) = read_records(write("numbers.jsonl", '{"prompt": 12, "answer": 1.50}'), FIELDS)
    assert (record.text("prompt"), record.text("answer")) == ("12", "1.50")


def test_columns_override_the_usual_names(write):
    path = write("swap.csv", "content,summary,Note\na,b,c\n")
    assert values(path, FIELDS, columns={"answer": "note"}) == [{"prompt": "a", "answer": "c"}]
    assert values(path, ["content"], optional=["history"]) == [{"content": "a"}]
    with pytest.raises(BadRecord, match=r"line 1: no column 'past'; there are: 'content', 'summary', 'Note'"):
        values(path, FIELDS, optional=["history"], columns={"history": "past"})
    with pytest.raises(ValueError, match="Did you mean 'answer'"):
        read_records(path, FIELDS, columns={"anser": "note"})
    with pytest.raises(BadRecord, match="could each be text"):
        values(write("twice.csv", "text,text\na,b\n"), ["text"])


def test_tables_without_a_header(write):
    path = write("news.csv", '"3","A ""title""","text"\n"4","text","More, text"\n')
    assert values(path, ["label"], names=["label", "title", "text"]) == [{"label": "3"}, {"label": "4"}]
    assert values(path, ["text"], columns={"text": "#3"}) == [{"text": "text"}, {"text": "More, text"}]


def test_damaged_utf16_costs_only_its_own_line(write):
    content, bad = "a\n\ud800b\nc\n".encode("utf-16", "surrogatepass"), BadRecords()
    assert values(write("wide.txt", content), encoding="utf-16", skip_bad=bad) == ["a", "c"]
    assert [error.line for error in bad.errors] == [2]


def test_a_cell_that_spells_the_field_is_not_the_header(write):
    assert values(write("index.csv", ",text\n0,a\n1,text\n"), ["text"]) == [{"text": "a"}, {"text": "text"}]
    with pytest.raises(BadRecord, match="no column 'text'"):
        values(write("body.csv", "id,body\n0,a\n1,text\n2,b\n"), ["text"])


@pytest.mark.parametrize("above", ["q,a\n" + "x,y\n" * 9, "q,a\n", "q,a\nx,y\n\n", "Title\nq,a\nx,y\n\n", "x\n" * 9])
def test_rows_above_a_header_are_no_title(write, above):
    with pytest.raises(BadRecord, match=r"no column 'prompt'.*remove the lines above it"):
        values(write("late.csv", above + "prompt,answer\nx,y\n"), FIELDS, skip_bad=True)


def test_a_single_column_has_a_title_only_above_a_blank_line(write):
    assert values(write("one.csv", "My data\n\ntext\na\n"), ["text"]) == [{"text": "a"}]
    with pytest.raises(BadRecord, match="line 1: no column 'text'"):
        values(write("one.csv", "body\na\ntext\nb\n"), ["text"])
    assert values(write("index.csv", ",text\n0,a\n")) == [{"": "0", "text": "a"}]


@pytest.mark.parametrize("header", ["text,score", "body,id", "text,url,id", "id;text", "text,a,b", "body,score"])
def test_a_joined_table_of_other_columns_is_refused(write, header):
    with pytest.raises(BadRecord, match=r"line 3: .* header of another table"):
        values(write("two.csv", f"id,text\n1,a\n{header}\nb,2\n"), ["text"], skip_bad=True)


def test_a_name_among_the_data_is_data(write):
    path = write("kinds.csv", "type,text\nimage,a\ntext,hello\ntext,text\n")
    assert values(path, ["text"]) == [{"text": "a"}, {"text": "hello"}, {"text": "text"}]


def test_a_text_file_with_a_header_is_a_table(write):
    assert values(write("t.txt", "id,body\n1,a\n"), ["text"], columns={"text": "body"}) == [{"text": "a"}]
    assert values(write("t.txt", "doc id\ttext\n1\ta\n"), ["text"]) == [{"text": "a"}]
    assert values(write("t.txt", "Title\n\nid,text\n1,a\n"), ["text"], columns={"text": "text"}) == [{"text": "a"}]
    assert len(values(write("t.txt", "A line.\ntext\n"), ["text"], columns={"text": "text"})) == 2
    assert values(write("t.txt", "text, and more\n"), ["text"]) == [{"text": "text, and more"}]
    for name in ("t.txt", "t.jsonl"):
        with pytest.raises(BadRecord, match="body"):
            values(write(name, '"Only a line."\n'), ["text"], columns={"text": "body"})


def test_json_lines_without_a_suffix_may_begin_inside_a_record(write):
    path = write("xab", 'ned."}\n{"text": "a"}\n{"text": "b"}\n')
    assert values(path, ["text"], skip_bad=(bad := BadRecords())) == [{"text": "a"}, {"text": "b"}]
    assert [error.line for error in bad.errors] == [1]


def test_an_object_that_may_be_a_record_or_a_wrapper_is_refused(write):
    post = {"text": "a", "comments": [{"text": "b"}]}
    for content in (json.dumps([post]), f"{json.dumps(post)}\n" * 2):
        assert values(write("posts.json", content), ["text"])[0] == {"text": "a"}
    wrapper = json.dumps({"text": "News", "data": [{"text": "b"}]})
    for content in (json.dumps(post), '{"text": "News", "items": ["b"]}', f"{wrapper}\n{wrapper}"):
        with pytest.raises(BadRecord, match="one record, or a wrapper"):
            values(write("posts.json", content), ["text"], skip_bad=True)


@quick
@given(
    st.lists(
        st.tuples(st.text('a "<>中', min_size=1), st.lists(cells, min_size=1, max_size=2).map("\n\n".join)), max_size=3
    )
)
def test_wikiextractor_s_articles_are_records_in_both_forms(write, articles):
    blocks = "".join(f'<doc id="1" url="?curid=1" title="{title}">\n{text}\n\n</doc>\n' for title, text in articles)
    lines = "".join(json.dumps({"id": "1", "title": title, "text": text}) + "\n" for title, text in articles)
    for content in (blocks, lines):
        assert [tuple(each.values()) for each in values(write("wiki_00", content), ["title", "text"])] == articles


def test_a_cut_article_is_a_bad_record(write):
    bad, content = BadRecords(), '<doc id="1">\ncut\n<doc id="2">\nwhole\n</doc>\nstray\n<doc id="3">\ncut'
    assert values(write("wiki_01", content), skip_bad=bad) == [{"id": "2", "text": "whole"}]
    assert [error.line for error in bad.errors] == [1, 6, 7]


def test_a_binary_file_is_never_text_but_one_bad_byte_costs_one_line(write):
    noise, text = random.Random(0).randbytes(3000), b"A line of text.\n" * 50
    archive = tarfile.TarInfo("a.txt").tobuf() + text
    small_ids, wide = bytes(range(1, 120)) * 9, "一行字\n又一行\n".encode("utf-16")
    for content in (
        noise,
        noise[:99],
        pickle.dumps(["a\nb\nc"] * 9),
        archive,
        small_ids,
        wide,
        text * 400 + noise * 99,
    ):
        for name in ("blob", "blob.jsonl", "blob.csv"):
            with pytest.raises(ValueError, match=r"blob.* is not utf-8 text, but binary"):
                values(write(name, content), skip_bad=BadRecords())
    for damage in (b"\xff", b"\0", b"\0" * 4096):
        assert values(write("a.txt", b"a" + damage + b"\nb\n"), skip_bad=(bad := BadRecords())) == ["b"]
        assert bad.count == 1


def test_a_repeated_cause_is_kept_once_with_its_count(write):
    bad = BadRecords(keep=2)
    content = "".join(f'{{"a{n}": 1}}\n{{"text": "it\'s {n}\n' for n in range(500)) + '{"text": null}'
    assert values(write("many.jsonl", content), ["text"], skip_bad=bad) == []
    assert [(each.count, [error.line for error in each.first]) for each in bad.causes()] == [
        (500, [1, 3, 5]),
        (500, [2, 4, 6]),
    ]
    assert str(bad.causes()[0]).endswith("(500 records: also line 3, line 5, ...)")
    assert bad.count == 1001


def test_quotes_in_an_unquoted_tsv_stay_text(write):
    rows = [['"Yes"', '"opens here'], ["plain", 'closes here"'], ['"a" and "b"', '"']]
    rows.append(['"The gate is open."', 'It is open now."'])
    path = write("glue.tsv", "prompt\tanswer\n" + "".join("\t".join(row) + "\n" for row in rows))
    for quoted in (None, False):
        assert [list(each.values()) for each in values(path, FIELDS, quoted=quoted)] == rows


def test_a_stray_quote_costs_only_its_own_row(write):
    bad = BadRecords()
    path = write("stray.csv", 'prompt,answer\n"a\nb",c\n"open,d\ne,f\ng,h,i\nj\nk,l\n')
    assert [record.line for record in read_records(path, FIELDS, skip_bad=bad)] == [2, 5, 8]
    assert [error.line for error in bad.errors] == [4, 6, 7]
    with pytest.raises(BadRecord, match="too many quotes"):
        values(write("quotes.csv", "prompt,answer\n" + 'x","y\n' * 2000), FIELDS, skip_bad=bad)


@quick
@given(
    st.lists(st.tuples(cells, cells), max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_writes_is_read_back(write, rows, separator, quoting):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, quoting=quoting).writerows([("prompt", "answer"), *rows])
    assert [tuple(each.values()) for each in values(write("any.csv", out.getvalue()), FIELDS)] == rows


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
trees = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6)


@quick
@given(st.lists(trees, max_size=6), st.sampled_from([None, 0, 2]), st.booleans(), st.integers(1, 40))
def test_any_json_array_is_read_back_wherever_the_blocks_end(write, items, indent, escaped, block):
    path = write("any.json", json.dumps(items, indent=indent, ensure_ascii=escaped))
    with mock.patch.object(limits, "BLOCK", block):
        assert values(path) == items


@quick
@given(st.sampled_from(sorted(LAYOUTS)), st.data())
def test_damage_gives_records_or_an_error_naming_the_file(write, name, data):
    content = bytearray(LAYOUTS[name].encode())
    at = data.draw(st.integers(0, len(content)))
    content[at : at + data.draw(st.integers(0, 200))] = data.draw(st.binary(max_size=3))
    try:
        assert all(each.keys() == FIELDS.keys() for each in values(write(name, content), FIELDS))
    except BadRecord as error:
        assert name in str(error)


def test_arrays_of_arrays_and_lines_of_arrays(write):
    items = [[["passage"], [{"question": "?"}], "1-1"], [["more"], [], "1-2"]]
    nested = write("c3.json", "[\n" + ",\n".join(map(json.dumps, items)) + "\n]")
    assert [(record.line, record.value) for record in read_records(nested)] == list(enumerate(items, 2))
    assert values(write("c3.jsonl", "\n".join(map(json.dumps, items)))) == items
    assert list(read_records(write("c3.json", json.dumps(items))))[1].origin.endswith("c3.json, record 2")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.json", '[\n{"a": 1},\n{"a": 2}\n', "line 4: the file ends before"),
        ("comma.json", '[\n{"a": 1}\n{"a": 2}]', "line 3: .*comma is missing"),
        ("commas.json", '[\n{"a": 1},\n,{"a": 2}]', "line 3: not valid JSON"),
        ("syntax.json", '[\n{"a":\n oops}]', "line 3: not valid JSON"),
        ("cut.jsonl.gz", gzip.compress(LINES.encode())[:-9], "cut or damaged gzip"),
        ("sheet.csv", b"PK\x03\x04rest", "spreadsheet"),
        ("cut.parquet", b"PAR1\x15\x00", "cut or damaged"),
    ],
)
def test_damage_that_hides_later_records_cannot_be_skipped(write, name, content, message):
    with pytest.raises(ValueError, match=message):
        values(write(name, content), skip_bad=BadRecords())


@pytest.mark.parametrize(("name", "template"), [("long.txt", "a\n{}"), ("long.json", '[\n"{}"]')])
def test_long_records_are_read_up_to_the_limit(write, name, template, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD", 2**20)
    assert values(write(name, template.format("x" * 10**6)))[-1] == "x" * 10**6
    with pytest.raises(BadRecord, match="line 2: a record may hold 1,048,576 characters"):
        values(write(name, template.format("x" * 2**21)))


@pytest.mark.parametrize("name", ["big.json", "big.jsonl", "big.csv", "big.txt"])
def test_memory_does_not_grow_with_the_file(write, name):
    line = "x" * 8000
    lines = [json.dumps({"text": line}) if "json" in name else line] * 2000
    path = write(
        name, {"big.json": f"[{','.join(lines)}]", "big.csv": "\n".join(["text", *lines])}.get(name, "\n".join(lines))
    )
    tracemalloc.start()
    count = sum(record.value == {"text": line} for record in read_records(path, ["text"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2000
    assert peak < path.stat().st_size / 4


def test_plain_text_is_a_record_a_line(write):
    records = read_records(write("a.txt", "[1] a, b \n\n  c\u2028d\n"), ["text"], optional=["prompt"])
    assert [(record.line, record.value["text"]) for record in records] == [(1, "[1] a, b"), (3, "  c\u2028d")]
    assert values(write("b.txt", LINES), format="text") == LINES.splitlines()


def test_a_pipe_is_read():
    out, into = os.pipe()
    os.write(into, gzip.compress(LINES.encode()))
    os.close(into)
    assert values(f"/dev/fd/{out}", FIELDS) == CLEAN
    os.close(out)


def test_parquet(tmp_path):
    import pyarrow as arrow
    import pyarrow.parquet

    path, bad = tmp_path / "a.parquet", BadRecords()
    table = {"Content": [b"007", b"\xff", None, b"x"], "summary": [datetime.date(2020, 1, 1)] * 4, "other": [1] * 4}
    pyarrow.parquet.write_table(arrow.table(table), path)
    (tmp_path / "b.parquet.gz").write_bytes(gzip.compress(path.read_bytes()))
    expected = [{"prompt": prompt, "answer": "2020-01-01"} for prompt in ("007", "x")]
    assert values(tmp_path, FIELDS, skip_bad=bad) == expected * 2
    assert list(map(str, bad.errors[:2])) == [
        f"{path}, row 2: a cell is not UTF-8 text",
        f"{path}, row 3: Content is null",
    ]


def test_a_folder_gives_its_data_files_in_natural_order(tmp_path):
    wanted = ["a/1.txt", "b.json", "part2.jsonl.gz", "part10.csv"]
    for name in [*wanted, "README.txt", ".cache/x.json"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert data_files(tmp_path) == [tmp_path / name for name in wanted]
    assert values(tmp_path, FIELDS) == []
    with pytest.raises(FileNotFoundError, match="absent"):
        read_records(tmp_path / "absent")
