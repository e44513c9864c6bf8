"""`hd.Array`: plain and packed arrays, their conversions, and arrays in files."""
