"""The values that every layer passes around: names, connections, events and states."""
