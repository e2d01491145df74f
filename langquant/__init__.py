"""Hold a conversation's state outside the chat."""
