"""Reading what people write: durations, names, choices and text files, and reporting their problems."""
