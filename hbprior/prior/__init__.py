"""The Prior interface, the classifier, and the file format."""
