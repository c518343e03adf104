"""Ways to damage a RocksDB folder."""


def flip_bytes(file):
    """Some in every few thousand, but for the end, where a table keeps what is read as it is opened."""
    data = bytearray(file.read_bytes())
    for place in range(len(data) // 10, len(data) // 2, 2000):
        data[place] ^= 0xFF
    file.write_bytes(data)


def largest_table(folder):
    """Of those that hold users, by the name of the column family in its properties."""
    tables = [file for file in folder.glob("*.sst") if b"nameusers" in file.read_bytes()[-3000:]]
    return max(tables, key=lambda file: file.stat().st_size)
