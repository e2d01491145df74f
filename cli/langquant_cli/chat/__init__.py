"""The chat: its loop, its slash commands and what it draws."""
