"""The page, the terminal's text, summary.md, the notebook's HTML and the exports. They arrange, and decide nothing."""
