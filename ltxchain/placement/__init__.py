"""Where every weight is in every phase: the plan, and carrying it out."""
