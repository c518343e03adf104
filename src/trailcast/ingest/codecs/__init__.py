"""Codecs find the fields in raw records, and give them to the cleaning rules as columns.

`Decoder.decode` passes a batch of bytes to `FormatDetector.classify`, which groups the records by `Format`. Each
`Group` holds a `FieldSource`, from which `cleaning` reads the columns that the format names. Tables skip the
detector: `Decoder.decode_table` wraps their columns in `Rows`.

To add a format, write a module in `ingest.formats`, and list it in that package's `__init__`:

- for JSON or a table, a `Format`, in `_KNOWN`. Add its name to the choices of the setting `input.format`;
- for lines of text, a `LineFormat`, in `Formats.lines`.

A binary encoding is turned into JSON before it is classified.
"""
