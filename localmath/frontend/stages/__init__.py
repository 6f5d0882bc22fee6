"""What a stage does with fields and collections, and how its graph becomes ops."""
