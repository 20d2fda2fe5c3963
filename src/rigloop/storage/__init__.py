"""Journals, the session file, exports, and the files that labs bring."""
