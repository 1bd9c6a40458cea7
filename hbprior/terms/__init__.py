"""One module for each term, and the readers that prepare a table or text for them."""
