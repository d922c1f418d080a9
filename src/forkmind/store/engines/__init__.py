"""The two databases that can hold a store: SQLite and PostgreSQL."""
