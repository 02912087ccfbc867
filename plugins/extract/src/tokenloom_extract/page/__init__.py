"""What a document shows without a model: its layout, its values and their sums."""
