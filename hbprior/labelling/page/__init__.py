"""The labelling loop on a web page."""
