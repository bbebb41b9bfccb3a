"""What an erasing adapter does to a language model."""
