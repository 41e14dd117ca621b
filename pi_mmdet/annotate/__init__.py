"""From boxes to a group table, as in the paper's section 4.1.

The modules here are the public steps: `prepare`, `export`, `collecting`, `merging`, `comparing` and `quality`. They are
built from `tasks/` (what there is to label), `server/` (the labelling page) and `votes/` (reading and judging votes).
"""
