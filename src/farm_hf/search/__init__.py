"""Search: queries, relevance judgements, rankings, and which groups they show."""
