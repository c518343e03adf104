import gzip

import orjson
import pyarrow as pa
import pyarrow.parquet
import pytest

from trailcast.config.input import InputSettings
from trailcast.errors import TrailcastError
from trailcast.streams.files.catalogue import read_catalogue

ROWS = [{"item": 7, "available": True, "topic": "hats, café"}, {"item": 8, "available": False, "topic": None}]
CSV = 'item,available,topic\n7,true,"hats, café"\n8,false,\n'.encode()
FILES = {
    "plain.csv": CSV,
    "packed.csv.gz": gzip.compress(CSV),
    "saved.csv": "\ufeffStock list;;\r\n\r\nSKU;Stock;Category\r\n7.0; 12 ;hats, café\r\n;;\r\n8.0;0;\r\n".encode(),
    "feed.tsv": "id\tavailability\tcategory\n7\tin stock\thats, café\n8\tout of stock\t\n".encode(),
    "summed.csv": CSV + b"Total,,\n",
    "lines.jsonl": b"\n".join(map(orjson.dumps, ROWS)),
    "array.json": orjson.dumps(ROWS, option=orjson.OPT_INDENT_2),
    "table.parquet": None,
}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_same_rows(tmp_path, name):
    if FILES[name]:
        (tmp_path / name).write_bytes(FILES[name])
    else:
        pyarrow.parquet.write_table(pa.Table.from_pylist(ROWS), tmp_path / name)
    rows = pa.concat_batches(read_catalogue(tmp_path / name, InputSettings())).to_pylist()
    assert rows == [row | {"item": str(row["item"]), "url": None, "page": None, "site": None} for row in ROWS]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("Stock\n\nitem,available\na,yes\n\nb,perhaps\n", r"items:6: available is 'perhaps'"),
        ("item,available\na,yes\nb,no,3\n", r"items:3: the header has 2 cells"),
        ('{"item": "a"}\n\n{"item": \n', r"items:3: the record is not a JSON object"),
        ("name,available\na,yes\n", r"items gives no item. Its columns are: name, available"),
        (None, r"cannot read .*items: No such file"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, text, error):
    if text:
        (tmp_path / "items").write_text(text)
    with pytest.raises(TrailcastError, match=error):
        read_catalogue(tmp_path / "items", InputSettings())
