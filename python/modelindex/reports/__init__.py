"""Results as other programs and people read them: rows, findings, the web page and CycloneDX."""
