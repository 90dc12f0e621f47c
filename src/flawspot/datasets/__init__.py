"""Labelled images, read from the formats that labelling tools write."""
