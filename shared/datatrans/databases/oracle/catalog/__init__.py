"""Reading definitions and privileges from Oracle's dictionary."""
