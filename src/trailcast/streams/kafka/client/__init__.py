"""Reading and transactional writing through librdkafka, and the connection settings of every client."""
