"""Never-written bytes, followed to where they matter."""
