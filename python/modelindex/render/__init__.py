"""Everything that a person or another program reads: tables, trees, pictures and pages."""
