"""From the bytes of an image file to pixels. A damaged file raises ValueError."""
