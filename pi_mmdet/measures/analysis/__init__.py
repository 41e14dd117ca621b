"""What the scores show: verdicts, findings, gates, confounders and changes between runs."""
