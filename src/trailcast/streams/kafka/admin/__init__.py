"""Creates and checks a deployment's topics, through kafka-python."""
