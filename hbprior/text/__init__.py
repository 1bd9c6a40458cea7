"""Documents and embeddings as rows: words, stems, vectors, and the shape of a pool."""
