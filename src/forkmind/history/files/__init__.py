"""History as files: exports, imports and the spool."""
