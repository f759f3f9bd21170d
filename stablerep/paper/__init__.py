"""The paper's four stages, its figures, and the report on its claims."""
