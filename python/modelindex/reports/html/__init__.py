"""The fleet as one offline page: `sql/` gathers its data, and `web/` shows it."""
