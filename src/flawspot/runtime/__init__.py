"""Opening a model file and running it, without PyTorch."""
