"""What the terms of text share: words, stems and vectors."""
