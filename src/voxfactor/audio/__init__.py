"""Files and arrays in; mono samples at a known rate out."""
