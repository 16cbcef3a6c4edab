import gzip
import json
import math

import pytest
from astropy.table import Table

import broker_module as rb
from broker_module.tables.catalogues import Entry, read_catalogue

TWO = [Entry("SN a", "Ia", 150.25, -0.5), Entry("b", None, 15.0, 2.5)]


def read(folder, content, name="mine.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [entry for entry in read_catalogue(folder / name) if not math.isnan(entry.ra)]


@pytest.mark.parametrize(
    "content",
    [
        "name,ra,dec,type\nSN a,150.25,-0.5,Ia\nb,15,2.5,\n",
        "name,ra,dec,type\nSN a,10h01m00s,-00d30m00s,Ia\nb,01h00m,+02d30m,n/a\n",  # no number
        "name,ra,dec,type\nSN a,150.25,-0.5,Ia,,\n# a note, of mine\nb,15,2.5\n\nno place\n",
        "Mine\n\nName;RA (deg);DEC;Class;mag\nSN a;150,250;-0,500;Ia;1.5\n;;;;\nb;15;2,5;-;\n",
        "#name|RAJ2000|DEJ2000|type\n|h:m:s|d:m:s|\n-|-|-|-\nSN a|10 01|-0 30|Ia\nb|1 0|2 30|\n",
        "name,ra,dec,type\nSN\N{NO-BREAK SPACE}a,150.25,-0.5, Ia\nb,15,2.5,\n",
        'name ra dec type\n"SN a" 10:01:00 -00:30:00 Ia\nb 15 2.5 -\n',
        "name,ra,dec,type,by,by\nSN a,150.25,-0.5,Ia,Peña,\nb,15,2.5,,,\n".encode("latin-1"),
    ],
)
def test_text_as_people_write_it(tmp_path, content):
    assert read(tmp_path, content) == TWO


@pytest.mark.parametrize("suffix", ["parquet", "fits", "ecsv", "vot", "json", "csv.gz"])
def test_every_format_of_table(tmp_path, suffix):
    columns = {"name": ["SN a", "b"], "ra": [150.25, 15], "dec": [-0.5, 2.5], "type": ["Ia", ""]}
    path = tmp_path / f"mine.{suffix}"
    if suffix == "json":
        path.write_text(json.dumps([dict(zip(columns, row)) for row in zip(*columns.values())]))
    elif suffix == "csv.gz":
        path.write_bytes(gzip.compress(b"name,ra,dec,type\nSN a,150.25,-0.5,Ia\nb,15,2.5,\n"))
    else:
        Table(columns).write(path, format="votable" if suffix == "vot" else None)
    assert list(read_catalogue(path)) == TWO


def test_without_classes_every_row_counts_as_classified(tmp_path):
    assert read(tmp_path, "ra,dec\n1,2\n") == [Entry("", "classified", 1, 2)]
    assert read(tmp_path, "ra,dec\n") == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,ra,dec\na,1,2\nb,3,91\n", "line 3: '91' in column 'dec' is no declination"),
        ("name,ra,dec\na,25:00:00,2\n", "line 2: '25:00:00' in column 'ra' is no right ascension"),
        ("name,ra,dec\na,10:75:00,2\n", "line 2: '10:75:00' in column 'ra' is no angle"),
        ("ra,dec\n150,25,-0,5\n", "line 2 has 4 cells"),
        ("name ra dec\na 10 01 00 -00 30 00\n", "line 2 has 7 cells"),
        ("name,class\na,Ia\n", "its columns are 'name', 'class'"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, content, cause):
    with pytest.raises(rb.InputError, match=cause):
        read(tmp_path, content)


def test_a_table_of_objects_keeps_the_rows_that_hold_no_number(tmp_path):
    (tmp_path / "objects.csv").write_text("name,class,redshift\na,Ia,\nb,II,0.1\n")
    points = {"name": ["a", "b"], "mjd": 6e4, "band": "ztf_g", "mag": 19.0, "mag_err": 0.1}
    table = rb.read_table(points, metadata=tmp_path / "objects.csv")
    assert table["known_class"].to_pylist() == ["Ia", "II"]
