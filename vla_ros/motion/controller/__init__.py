"""How plans reach an arm's controller, and what is known of what it makes of them."""
