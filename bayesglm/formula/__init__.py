"""From a formula's text to its terms, and from an expression to its values."""
