"""Everything that speaks to Kafka: clients, topics and transactions."""
