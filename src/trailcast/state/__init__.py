"""What is stored, in which format, and how it is upgraded and erased."""
