"""What the methods share: getting past keys and triggers, receipts, and checks of what was written."""
