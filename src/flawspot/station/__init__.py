"""The inspection station: it judges parts on a line and keeps a record of each."""
