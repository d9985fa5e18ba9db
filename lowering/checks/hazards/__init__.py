"""The check of memory hazards in a vector function: interval sets, compared between barriers."""
