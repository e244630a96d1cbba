"""What taxasieve keeps: items, records, the results folder and reviews."""
