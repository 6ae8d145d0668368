"""The pages that list an atlas's findings: the overview, and every finding with its evidence."""
