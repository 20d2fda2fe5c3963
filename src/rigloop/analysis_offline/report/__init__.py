"""A session's report. `summary` is quick to import; `page` brings in the plots."""
