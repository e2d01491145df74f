"""What the memory page is given: in parts while it is live, and whole for `report`."""
