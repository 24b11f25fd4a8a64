"""Finding the sentences that translate each other in documents, with no pretrained model."""
