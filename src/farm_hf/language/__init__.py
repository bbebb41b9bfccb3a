"""Language models: the erasing adapter and its audit."""
