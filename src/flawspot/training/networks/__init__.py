"""Networks: a backbone, a neck and a head."""
