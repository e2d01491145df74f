"""The memory page: live at `/`, and offline as the file that `report` writes, which needs no server library."""
