"""One module per format of detections."""
