"""From files to rows: one file for `inspect`, or a fleet for `crawl`."""
