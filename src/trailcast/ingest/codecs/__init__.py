"""Records, as bytes or as the rows of a table, turned into raw columns."""
