"""What trained systems do with a side: hear it, measure it, enrol it and score it."""
