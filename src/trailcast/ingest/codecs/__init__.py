"""Codecs find the fields in raw records, and give them to the cleaning rules as columns.

`Decoder.decode` passes a batch of bytes to `FormatDetector.classify`, which groups the records by encoding (JSON,
Snowplow's TSV or an access log) and by `Format`. Each `Group` holds a `FieldSource`, from which `cleaning` reads the
columns that the format names. Tables skip the detector: `Decoder.decode_table` wraps their columns in `Rows`.

There is no registry of codecs. To add an encoding:

1. Write a `FieldSource` (see `columns`), or reuse `Rows` if the records split into named cells.
2. In `format_detector`, add a list for its records to `_Buckets`. Recognise them in `FormatDetector._examine`, or in
   `_examine_line` if they are lines of text, and yield their `Group` from `FormatDetector._groups`.
3. If it also comes in files, teach `streams.files` to recognise them and to split them into records.

A new layout of JSON or of a table needs no codec. Write a function in `ingest.formats` that returns its `Format`, and
add its name to `_KNOWN` there and to the choices of the setting `input.format`.
"""
