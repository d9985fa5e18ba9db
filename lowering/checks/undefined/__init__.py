"""The check of undefined data: shadow memory with origin tracking, as in MemorySanitizer."""
