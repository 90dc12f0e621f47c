"""One small reader for each label format. A reader opens no image."""
