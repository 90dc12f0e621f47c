"""One public function a command, each returning a typed result."""
