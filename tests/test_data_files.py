"""Files as people save them give the clean file's values, or a message that names the line."""

import io
import zipfile

import openpyxl
import pytest

import bayessym as bs
from bayessym.errors import InputError
from bayessym.files import decode

CLEAN = "id,height,site\n1,1.75,a\n2,-0.5,b\n3,1200,a\n"
HEIGHTS = ["7/4", "-1/2", "1200"]
TABLE = {"S": {"70": "1", "80": "5/2"}, "L": {"70": "4", "80": "0"}}


@pytest.fixture
def read(tmp_path):
    def evaluate(content, expression='column(FILE, "height")'):
        path = tmp_path / "data"
        if isinstance(content, dict):
            book = openpyxl.Workbook()
            for title, rows in content.items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        text = "ask " + expression.replace("FILE", '"data"')
        return bs.loads(text, folder=tmp_path).answers()[0].as_json()["exact"]

    return evaluate


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        CLEAN + "\x1a",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , ").replace("height", "HEIGHT"),
        CLEAN.replace("\n", ",,\n\n,,\n"),
        "Heights, in metres\n\n" + CLEAN,
        "height\nmeasured in 2020,,\n" + CLEAN,
        "# exported\n" + CLEAN + "# end\n",
        "# height,id\n1.75e+00,1\n-5e-01,2\n1.2e3,3\n",
        'height,note\n1.75,"a, b\nc"\n-0.5,\n"1,200",NA\n',
        "height;n\n1,75;1\n-0,5;2\n1.200;3\n",
        "height\n1,75\n-0,5\n1\u202f200\n\n",
        "ｈｅｉｇｈｔ\n１．７５\n−０．５\n１２００\n",
        "height\n175%\n-1/2\n1'200\n",
        ("身長の表\n" + CLEAN.replace(",a", ",東京")).encode("cp932"),
        {"notes": [["read me"]], "data": [["Heights"], [], [None, " Height"], [1, 1.75], [2, "-0.5"], [], [3, 1200]]},
    ],
)
def test_a_column_as_people_save_it(read, content):
    assert read(content) == HEIGHTS


@pytest.mark.parametrize(
    "content",
    [
        "box,70,80\nS,1,2.5\nL,4,0\n",
        ",70,80\nS,1,2.5\nL,4,0\n",
        "Counts\n\nbox;70;80\nS;1;2,5\n;;\nL;4;0\n",
        ",box,70,80,\n,S,1,2.5,\n,L,4,0,\n",
        {"data": [["Counts"], ["box", 70, 80], ["S", 1, 2.5], ["L", 4, 0]]},
    ],
)
def test_a_table_as_people_save_it(read, content):
    assert read(content, "table(FILE)") == TABLE


def test_labels_matrices_and_truth_values(read):
    assert read(CLEAN, 'column(FILE, "site") = "a"') == ["1", "0", "1"]
    assert read(CLEAN, 'column(FILE, ["id", "height"])[2]') == ["2", "-1/2"]
    assert read("height\nTRUE\nfalse\n") == ["1", "0"]


def test_decimals_stay_exact(read):
    assert read("height\n0.1000000000000000000001\n") == [f"{10**21 + 1}/{10**22}"]
    assert read({"data": [["height", "note"], [0.1 + 0.2, "7,5"], [1.234]]}) == ["3/10", "617/500"]


def test_censored_cells(tmp_path):
    (tmp_path / "t.csv").write_text("t\n1\n>=2\n≥ 3\n", encoding="utf-8")
    (tmp_path / "m.bayes").write_text('r ~ Exponential(1)\nt ~ Exponential(r)\ndata t = column("t.csv", "t")')
    assert bs.load(tmp_path / "m.bayes").ask("mean(r)").as_json()["exact"] == "2/7"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,height\n1,2\n2,\n", "data:3:2: .* is empty"),
        ("Title\n\nid,height\n1,NA\n", "data:4:2: .* holds NA"),
        ('id,height\n"a\nb",1\n2\n', "data:4:2: .* is empty"),
        ("height\n1\n\n2\n", "data:3:1: .* is empty"),
        ('height\n1\n""\n', "data:3:1: "),
        ({"data": [["id", "height"], [1, 2], [2, None]]}, "data:3:2: .* is empty"),
        ('id,height\n1,"1,234"\n', "data:2:2: 1,234 is ambiguous.*1234 or 1.2340"),
        ("id;height\n1;1.234\n", "data:2:2: 1.234 is ambiguous"),
        ("id,height\n1,7,5\n", "data:2:3: .*semicolons"),
        ("id,height\n1,7\n2,8\n3,9 cm\n", 'data:4:2: .*"9 cm"'),
        ("height\n10²\n1\n2\n", "data:2:1: "),
        ("id,height\n1,7\n2,8\nTotal,15\n", "data:4:1: .*summary"),
        ('height,note\n1,"a\n2,b\n', "data:2:2: .*never closed"),
        ("height,Height \n", "no rows"),
        ("Height,HEIGHT\n1,2\n", "2 columns"),
        ("id,hieght\n1,2\n", 'Did you mean "hieght"'),
        ("height\n1\n1e999999\n", "data:3:1: .*limit"),
        ({"a": [["height"], [1]], "b": [["height"], [2]]}, "2 sheets"),
        (b"", "is empty"),
        (b"PK\x03\x04", "xlsx"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
        (b"\x89PNG\0\0", "not a text file"),
    ],
)
def test_what_cannot_be_read_is_named(read, content, words):
    with pytest.raises(InputError, match=words):
        read(content)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("box,1\nS,1\nS,2\n", "data:3:1: .*twice"),
        ("box,1,2\nS,1,\nL,1,2\n", "data:2:3: .*empty"),
        ("box,1,2\n,1,2\n,3,4\n", "data:2:1: .*empty"),
        ("box,1,2,Total\nS,1,2,3\n", "summary"),
        ("box\nS\n", "column of keys"),
    ],
)
def test_a_faulty_table_is_named(read, content, words):
    with pytest.raises(InputError, match=words):
        read(content, "table(FILE)")


@pytest.mark.parametrize(
    ("rows", "expression", "words"),
    [
        ([["height"], [1], [2], ["=A2+A3"]], 'column(FILE, "height")', "data:4:1: the formula in s!A4"),
        ([["height"], ["=1"]], 'column(FILE, "height")', "s!A2"),
        ([["id", "height"], [1, 1], [], ["=2", "=2"], [3, 3]], 'column(FILE, "height")', "s!B4"),
        ([["id", '="height"'], [1, 1]], 'column(FILE, "height")', "s!B1"),
        ([["box", 70], ["S", 1], ['="L"', "=2"]], "table(FILE)", "s!A3"),
        ([["box", 70, "=80"], ["S", 1, "=2"]], "table(FILE)", "s!C1"),
    ],
)
def test_a_formula_with_no_saved_value_is_named(read, rows, expression, words):
    with pytest.raises(InputError, match=f"{words} has no saved value"):
        read({"s": rows}, expression)


def test_a_formula_that_is_not_read_does_no_harm(read):
    assert read({"s": [["=1"], ["height", "=2"], [1, "=A3"]], "other": [["=1"]]}) == ["1"]


def with_last_cell(cell, calculated):
    """A workbook with a height of 1, and under it a cell that is given as XML."""
    book, plain, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["height"])
    book.active.append([1])
    book.calculation.fullCalcOnLoad = not calculated
    book.save(plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(changed, "w") as new:
        for part in old.namelist():
            new.writestr(part, old.read(part).replace(b"</sheetData>", f"<row>{cell}</row></sheetData>".encode()))
    return changed.getvalue()


def test_saved_values_are_told_from_what_holds_their_place(read):
    assert read(with_last_cell("<c><f>A2-1</f><v>0</v></c>", True)) == ["1", "0"]
    assert read(with_last_cell("<c><f>A2+1</f><v>2</v></c>", False)) == ["1", "2"]
    assert read(with_last_cell('<c t="str"><f>""</f><v></v></c>', True)) == ["1"]
    for content in (
        with_last_cell("<c><f>A2</f><v>0</v></c>", False),
        with_last_cell('<c t="str"><f>A2</f></c>', True),
    ):
        with pytest.raises(InputError, match="Sheet!A3 has no saved value"):
            read(content)


def test_a_missing_file_gets_a_suggestion(tmp_path):
    (tmp_path / "heights.csv").write_text(CLEAN)
    with pytest.raises(InputError, match=":1:5: .*Did you mean heights.csv"):
        bs.loads('y = column("height.csv", "id")', folder=tmp_path)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [(name, encoding) for name in ("重さ", "測定値", "厚さ(μm)") for encoding in ("utf-8", "cp932", "utf-16")]
    + [(name, encoding) for name in ("Größe", "año", "Durée") for encoding in ("utf-8", "cp1252")],
)
def test_short_data_files_in_each_encoding(read, name, encoding):
    assert read(f"{name}\n1\n".encode(encoding), f'column(FILE, "{name}")') == ["1"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(text, "utf-8") for text in ("ask −1", "# ±", "≧9", "μ = 1")]
    + [("重さ = 1", encoding) for encoding in ("utf-8-sig", "utf-16", "cp932")],
)
def test_short_model_files_in_each_encoding(text, encoding):
    assert decode(text.encode(encoding), "m.bayes") == text


def test_a_header_in_a_misjudged_encoding_gets_advice(read):
    with pytest.raises(InputError, match="save the file as CSV UTF-8"):
        read("値\n1\n".encode("cp932"), 'column(FILE, "値")')


@pytest.mark.parametrize("form", ["{}", "t\n7.5\n8.1\n{}9\n", "# coding: cp1252\n{0}{0}", "ID3,BMI\n{},1"])
def test_valid_utf8_is_read_as_utf8(form):
    for code in [*range(0x80, 0x400), *range(0x2000, 0x2700, 3), *range(0x3000, 0xD800, 97), 0xFF71, 0x1F600]:
        text = form.format(chr(code))
        assert decode(text.encode(), "d.csv") == text


def test_symbols_in_utf8_wherever_they_stand(read):
    assert read("height\n○\n×\n") == ["○", "×"]
    text = "t\n" + "7.5\n" * 300_000 + "≥9\n"
    assert decode(text.encode(), "d.csv") == text


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [(labels, "cp932") for labels in (["○", "×"], ["男", "女"], ["合格", "不合格"], ["東京", "大阪"])]
    + [(labels, "cp1252") for labels in (["São Paulo", "Zürich"], ["été", "hiver"], ["µm", "°C"])],
)
def test_labels_in_the_older_encodings(read, labels, encoding):
    assert read("\r\n".join(["height", *labels * 10]).encode(encoding)) == labels * 10


def test_a_long_column_is_read_exactly(read):
    content = "height\n" + "".join(f"{i // 100}.{i % 100:02}\n" for i in range(20_001))
    assert read(content, 'sum(column(FILE, "height"))') == "2000100"
