"""Decision rules: their induction, their application to new rows, and their JSON form."""
