"""A reader for each kind of input file. Each yields rows, and accounts for what it leaves out."""
