"""The columns that every reader returns, and the formats that hold either labels or detections."""
