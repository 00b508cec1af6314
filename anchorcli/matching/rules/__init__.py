"""The matching rules, one module per kind."""
