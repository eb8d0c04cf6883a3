"""From labelled items to a fitted model, and to a certified one."""
