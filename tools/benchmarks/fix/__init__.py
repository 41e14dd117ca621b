"""What `pi-mmdet fix` is shown to do, on synthetic data. docs/fix.md has the results."""
