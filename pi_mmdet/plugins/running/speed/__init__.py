"""What makes a run faster than MMDetection's own. Each part has a switch in the config's `env_cfg`."""
