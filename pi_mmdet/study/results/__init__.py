"""From the detections of finished jobs to the study's tables, plots and page."""
