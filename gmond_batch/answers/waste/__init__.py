"""Who holds what they do not use: now (`present`), over a period (`past`), and whom to tell."""
