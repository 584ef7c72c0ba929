"""What the readers of tables and of models share: opening a user's file, and telling its format."""
