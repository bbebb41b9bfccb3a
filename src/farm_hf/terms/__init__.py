"""Identity terms: their lists, the audit that swaps them, and the repair."""
