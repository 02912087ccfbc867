"""From a document and a shape to values: single fields, lists and tables."""
