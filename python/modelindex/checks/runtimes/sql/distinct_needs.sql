SELECT DISTINCT loader, kind, subject, amount FROM runtime_needs;
