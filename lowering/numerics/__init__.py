"""Lane functions: arithmetic and conversions on vectors of any length. They know no op."""
