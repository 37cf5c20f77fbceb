"""Stand-in checkpoints, and the implementations that tf-host is compared with."""
