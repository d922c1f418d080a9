"""All SQL: the schema, its migrations, and the queries. Knows nothing about dialects."""
