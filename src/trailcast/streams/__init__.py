"""Kafka topics and transactions, RocksDB tables, and files."""
