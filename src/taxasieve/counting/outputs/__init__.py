"""The tables, pages and archives of counts."""
