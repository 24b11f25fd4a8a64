"""What is done with a model folder: importing, extending, exporting, running and distilling."""
