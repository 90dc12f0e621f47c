"""The HTTP interface, and the page that the operator sees."""
